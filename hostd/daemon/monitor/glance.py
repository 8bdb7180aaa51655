"""Measuring a ledger's holders afresh, for the guard. Unlike a reading, it looks at no other process."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from hostd.core.leases import Usage, credit, families
from hostd.core.ledger import Ledger
from hostd.machine import procfs
from hostd.machine.gpus.protocol import GpuProbe
from hostd.machine.meminfo import read_meminfo
from hostd.machine.tmpfs import TmpfsFiles
from hostd.machine.usage import UsageMeter

Members = Mapping[str, frozenset[int]]


class Sight(NamedTuple):
    ledger: Ledger
    is_whole: bool = True  # false when GPU memory could not be read, or a start has not been found yet


Glance = Callable[[], Awaitable[Sight]]


class Glancer:
    """It may block, so it runs in a thread, one call at a time."""

    def __init__(self, probe: GpuProbe, tmpfs: TmpfsFiles) -> None:
        self._probe = probe
        self._tmpfs = tmpfs
        self._meter = UsageMeter()

    def glance(self, ledger: Ledger, of_leases: Members, of_services: Members) -> Sight:
        """The members are from the last reading. Services that are not among them keep their figures."""
        gpus, shared_bytes = self._probe.read(), read_meminfo().shared_bytes
        of_servers = {name: self._meter.measure(procfs.trees(pids), gpus) for name, pids in of_services.items()}
        holders = {lease.process.pid for lease in ledger.leases.values() if lease.process}
        usage: dict[str, Usage] = {}
        for family in families(ledger.leases):
            first = family[0]
            own = {lease.process.pid for lease in family if lease.process}
            wrappers = {lease.process.pid for lease in family if lease.process and lease.job_id}
            inits = (container.init.pid for lease in family for container in lease.containers)
            roots = {*own, *inits, *of_leases.get(first.id, ())}
            pids = set(procfs.trees(roots, boundaries=holders - own)) - wrappers
            used = self._tmpfs.counted_in(self._meter.measure(pids, gpus), first, pids, shared_bytes)
            # A family's use is credited through its first lease, and through each that its holder took later.
            usage |= {lease.id: used for lease in family if lease.parent_id is None}
        usage |= {key: of_servers[each.service] for key, each in ledger.leases.items() if each.service in of_servers}
        services = tuple(
            replace(each, used=of_servers[each.name].amounts) if each.name in of_servers else each
            for each in ledger.services
        )
        used_by_lease = {**ledger.used, **credit(ledger.leases.values(), usage, shared_bytes)}
        is_whole = gpus.is_whole and all(each.name in of_servers for each in services if each.is_starting)
        return Sight(replace(ledger, used=used_by_lease, services=services), is_whole)
