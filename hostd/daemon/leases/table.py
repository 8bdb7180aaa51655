"""The leases that are open, kept alike in memory and in the store."""

import secrets
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from hostd.core.claims import Grant
from hostd.core.clock import Clock
from hostd.core.leases import Baseline, Lease, lineage
from hostd.daemon.events import Events
from hostd.daemon.monitor.reading import Reading
from hostd.errors import LimitError
from hostd.machine import procfs
from hostd.planner.waiter import Waiter
from hostd.store.database import Store

_DEEPEST_NESTING = 16


class LeaseTable:
    """The only writer of leases."""

    def __init__(self, store: Store, events: Events, clock: Clock) -> None:
        self._store = store
        self._events = events
        self._clock = clock
        self._open = {lease.id: lease for lease in store.leases()}

    @property
    def open(self) -> Mapping[str, Lease]:
        return self._open

    def draft(self, name: str, waiter: Waiter, grant: Grant) -> Lease:
        """Return a lease for a grant. It counts only once it is added."""
        parent_id = waiter.parent_id if waiter.parent_id in self._open else None
        now = self._clock.time()
        return Lease(secrets.token_hex(6), name, grant, waiter.rank, now, procfs.boot_id(), parent_id=parent_id)

    def add(self, lease: Lease) -> None:
        self._store.save_lease(lease)
        self._publish(lease)

    def add_with(self, lease: Lease, store_job: Callable[[], None]) -> None:
        """Record a lease and its job's start together. Raises, and changes nothing, if the disk refuses."""
        with self._store.transaction(survives_power_cut=True):
            self._store.save_lease(lease)
            store_job()
        self._publish(lease)

    def change(self, lease_id: str, **changes: Any) -> None:
        self.add(replace(self._open[lease_id], **changes))

    def close(self, *lease_ids: str) -> None:
        """End leases. Those nested in them now hold their whole claims themselves."""
        ended = {lease_id: self._open.pop(lease_id) for lease_id in lease_ids if lease_id in self._open}
        holders = {(lease.process, lease.parent_id) for lease in ended.values() if lease.process}
        with self._store.together(survives_power_cut=False):
            for other in list(self._open.values()):
                if other.baseline and (other.process, other.parent_id) in holders:
                    # What an ended lease leaves behind must not pass for this one's use.
                    self._set_baseline(other, None)
                if other.parent_id in ended:
                    self.change(other.id, parent_id=None, grant=replace(other.grant, drawn=Counter()))
            for lease_id in ended:
                self._store.delete_lease(lease_id)
        for lease in ended.values():
            self._events.lease_ended.publish(lease)

    def set_missing_baselines(self, reading: Reading, measured: Mapping[str, Lease]) -> None:
        """A holder that could not be measured whole at its grant is credited from the first time that it can be."""
        with self._store.together(survives_power_cut=False):
            for lease in list(self._open.values()):
                then = measured.get(lease.id)
                is_same_holder = then and then.container == lease.container and then.baseline is None
                if lease.baseline is None and is_same_holder and (baseline := reading.baseline_of(lease.id)):
                    self._set_baseline(lease, baseline)

    def parent_for(self, pid: int | None, *, of_its_own: Collection[str] | None = None) -> str | None:
        """Return the lease that a claim by `pid` is made inside, unless that would nest too deeply."""
        parent_id = self._enclosing(pid, of_its_own)
        if parent_id and len(list(lineage(self._open[parent_id], self._open))) >= _DEEPEST_NESTING:
            raise LimitError(f"claims may be nested {_DEEPEST_NESTING} deep; check that a script does not call itself")
        return parent_id

    def _enclosing(self, pid: int | None, of_its_own: Collection[str] | None) -> str | None:
        """Return the innermost lease whose process tree or container holds `pid`.

        A process with several leases can say which of them, if any, the claim is made in.
        """
        if pid is None or not self._open:
            return None
        newest_first = sorted(self._open.values(), key=lambda lease: lease.granted_at, reverse=True)
        if of_its_own is not None:
            newest_first = [
                each for each in newest_first if each.id in of_its_own or not each.process or each.process.pid != pid
            ]
        for ancestor in procfs.ancestry(pid):
            for lease in newest_first:
                if ancestor in (lease.process, *(each.init for each in lease.containers)):
                    return lease.id
        container_id = procfs.container_id(pid)
        whole = ((lease.id, each) for lease in newest_first for each in lease.containers if each.exec_session is None)
        return next((lease_id for lease_id, each in whole if each.id == container_id), None)

    def _set_baseline(self, lease: Lease, baseline: Baseline | None) -> None:
        """Nothing shows a baseline, so this is no event."""
        self._open[lease.id] = replace(lease, baseline=baseline)
        self._store.save_lease(self._open[lease.id])

    def _publish(self, lease: Lease) -> None:
        self._open[lease.id] = lease
        self._events.lease.publish(lease)
