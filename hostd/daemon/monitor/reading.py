"""Taking one reading of the box. It may block, so it runs in a thread and is handed copies."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hostd.config.services import ServiceConfig
from hostd.core.leases import Baseline, Container, Lease, ProcessId, Usage, families
from hostd.daemon.faults import Faults
from hostd.daemon.monitor.glance import Glancer
from hostd.daemon.monitor.gpu_holders import GpuHolder, other_gpu_holders
from hostd.daemon.monitor.other_programs import OtherPrograms
from hostd.machine import procfs
from hostd.machine.gpus.nvidia.probe import NvidiaProbe
from hostd.machine.gpus.protocol import GpuProbe, GpuReading
from hostd.machine.meminfo import Meminfo, read_meminfo
from hostd.machine.processes import Process, ProcessTable
from hostd.machine.tmpfs import TmpfsFiles
from hostd.machine.usage import UsageMeter, mapped_weights_bytes
from hostd.servers.discovery import find_orphaned_engines, find_servers
from hostd.servers.matching import Containers, Whereabouts
from hostd.servers.service import Measured
from hostd.servers.sighting import Sighting

_FIRST_GPU_PATIENCE_S = 1.0  # enough for a healthy driver, so that the first status is complete


class Holder(NamedTuple):
    process: ProcessId | None
    container: Container | None


@dataclass(frozen=True)
class Subjects:
    """Whom to look at, besides the servers."""

    leases: Mapping[str, Lease] = field(default_factory=dict)
    applicants: Mapping[str, Holder] = field(default_factory=dict)
    services: Mapping[str, Whereabouts] = field(default_factory=dict)
    caller_pids: Collection[int] = ()  # that wait to run their jobs
    containers: Containers = field(default_factory=dict)


@dataclass(frozen=True)
class Reading:
    meminfo: Meminfo
    gpus: GpuReading
    usage: Mapping[str, Usage] = field(default_factory=dict)  # by lease id, or by applicant's key
    last_whole_usage: Mapping[str, Usage] = field(default_factory=dict)
    servers: Sequence[Measured] = ()
    orphans: Mapping[Process, Usage] = field(default_factory=dict)
    suspended_pids: Collection[int] = ()
    other_gpu_holders: Sequence[GpuHolder] = ()
    other_programs: Mapping[str, int] = field(default_factory=dict)  # the host memory of the largest, by name
    containers: Mapping[str, ProcessId] = field(default_factory=dict)  # each one's oldest process
    members: Mapping[str, frozenset[int]] = field(default_factory=dict)  # each lease's processes
    is_whole: bool = False  # whether it has every process's GPU memory
    is_fresh: bool = False  # whether it was taken for the present round

    def outdated(self) -> "Reading":
        """Return it with the free memory of every pool unknown, so that nothing is granted on it."""
        gpus = self.gpus.gpus and tuple(replace(gpu, free_bytes=None) for gpu in self.gpus.gpus)
        meminfo = replace(self.meminfo, available_bytes=None)
        return replace(self, meminfo=meminfo, gpus=replace(self.gpus, gpus=gpus), usage={}, is_fresh=False)

    def baseline_of(self, key: str) -> Baseline | None:
        usage = self.usage.get(key)
        return Baseline(usage, self.meminfo.shared_bytes) if usage and usage.is_whole else None


class Surveyor:
    def __init__(self, services: Mapping[str, ServiceConfig], faults: Faults | None = None) -> None:
        self._services = services
        self._faults = faults or Faults()
        self._servers: Sequence[Sighting] = ()
        self._other_programs = OtherPrograms()
        self._table = ProcessTable()
        self._meter = UsageMeter()
        self._last_whole: dict[str, Usage] = {}
        self._probe: GpuProbe = NvidiaProbe(read_meminfo().total_bytes)
        self._gpu_patience_s = _FIRST_GPU_PATIENCE_S
        self._tmpfs = TmpfsFiles()
        self.glancer = Glancer(self._probe, self._tmpfs)

    def close(self) -> None:
        self._probe.close()

    def read(self, subjects: Subjects) -> Reading:
        patience_s, self._gpu_patience_s = self._gpu_patience_s, 0
        gpus = self._probe.read(patience_s)
        self._table.refresh()
        holders = self._lease_members(subjects.leases)
        servers, orphans = self._find_servers(subjects)
        members: list[Collection[int]] = [
            *holders.values(),
            *(
                self._members(holder.process, filter(None, [holder.container]))
                for holder in subjects.applicants.values()
            ),
            *(server.pids for server in servers),
            *(self._table.tree(orphan.pid) for orphan in orphans),
        ]
        groups = list(map(frozenset, members))

        # Holders, memory, holders again, and credit the smaller: what is allocated or freed in between
        # can then only lower what is grantable.
        before = {pids: self._meter.measure(pids, gpus) for pids in set(groups)}  # one process may have many leases
        meminfo = read_meminfo()
        gpus_after = self._probe.read(patience_s) if groups else gpus
        least = {pids: first.least(self._meter.measure(pids, gpus_after)) for pids, first in before.items()}
        usage = (least[pids] for pids in groups)

        by_holder = {key: next(usage) for key in (*holders, *subjects.applicants)}
        self._tmpfs.keep_only(holders)
        for key, pids in holders.items():
            by_holder[key] = self._tmpfs.counted_in(by_holder[key], subjects.leases[key], pids, meminfo.shared_bytes)

        def lease_around(pid: int) -> str | None:
            return next((lease_id for lease_id, pids in holders.items() if pid in pids), None)

        measured = [
            Measured(server, next(usage), mapped_weights_bytes(server.pids), lease_around(server.top.pid))
            for server in servers
        ]
        by_holder = _with_backends(by_holder, subjects.leases, measured)
        self._last_whole = {
            key: used if used.is_whole else self._last_whole.get(key, used) for key, used in by_holder.items()
        }
        known_pids, on_gpus, programs = set[int]().union(*groups), list[GpuHolder](), dict[str, int]()
        with self._faults.contain("naming other programs"):
            on_gpus = other_gpu_holders(gpus, self._table, known_pids)
            programs = self._other_programs.largest(self._table, known_pids, on_gpus, meminfo)
        return Reading(
            meminfo,
            gpus,
            usage=by_holder,
            last_whole_usage=self._last_whole,
            servers=measured,
            orphans={orphan: used for orphan, used in zip(orphans, usage, strict=True) if not lease_around(orphan.pid)},
            suspended_pids=[
                each.id.pid for each in map(procfs.stat, subjects.caller_pids) if each and each.is_suspended
            ],
            other_gpu_holders=on_gpus,
            other_programs=programs,
            containers=self._table.oldest_by_container(),
            members=dict(zip(holders, groups, strict=False)),
            is_whole=gpus.is_whole and gpus_after.is_whole,
            is_fresh=True,
        )

    def _find_servers(self, subjects: Subjects) -> tuple[Sequence[Sighting], Sequence[Process]]:
        """Return servers and orphaned engines. If the search fails, the servers that were last found still count."""
        with self._faults.contain("looking for servers"):
            self._servers = find_servers(self._table, self._services, subjects.services, subjects.containers)
            return self._servers, find_orphaned_engines(self._table, self._servers)
        return [each for each in self._servers if procfs.is_alive(each.top.id)], ()

    def _lease_members(self, leases: Mapping[str, Lease]) -> dict[str, set[int]]:
        """Return each lease's processes. A process belongs to one family, whose first lease stands for all of it."""
        holder_pids = {lease.process.pid for lease in leases.values() if lease.process}
        wrappers = {lease.process.pid for lease in leases.values() if lease.process and lease.job_id}
        members: dict[str, set[int]] = {}
        taken = set(wrappers)
        for family in families(leases):
            boundaries = holder_pids - {lease.process.pid for lease in family if lease.process}
            for lease in family:
                members[lease.id] = self._members(lease.process, lease.containers, boundaries) - taken
                members[family[0].id] |= members[lease.id]
            taken |= members[family[0].id]
        return members

    def _members(
        self, process: ProcessId | None, containers: Iterable[Container], boundaries: Collection[int] = ()
    ) -> set[int]:
        in_tree = self._table.tree(process.pid, boundaries) if process else []
        return set(in_tree).union(*map(self._table.in_container, containers))


def _with_backends(usage: dict[str, Usage], leases: Mapping[str, Lease], servers: list[Measured]) -> dict[str, Usage]:
    """Where a service does a job's work, the service's use stands for the lease's."""
    by_service = {each.sighting.configured_as: each.usage for each in servers}
    by_lease = {lease.id: lease.service for lease in leases.values() if lease.service}
    own = {key: used for key, used in usage.items() if key not in by_lease}
    return own | {lease_id: by_service[name] for lease_id, name in by_lease.items() if name in by_service}
