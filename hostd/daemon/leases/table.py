"""The leases that are open, kept alike in memory and in the store."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

from hostd.api import views
from hostd.core.claims import Grant
from hostd.core.leases import Baseline, Lease, lineage
from hostd.daemon.events import Events
from hostd.daemon.monitor.reading import Reading
from hostd.errors import LimitError
from hostd.machine import procfs
from hostd.planner.admit.plan import Waiter
from hostd.store.database import Store

_DEEPEST_NESTING = 16


def new_lease(name: str, waiter: Waiter, grant: Grant) -> Lease:
    return Lease(
        secrets.token_hex(6), name, grant, waiter.rank, time.time(), procfs.boot_id(), parent_id=waiter.parent_id
    )


class LeaseBook:
    def __init__(self, store: Store, events: Events, on_change: Callable[[], None]) -> None:
        self._store = store
        self._events = events
        self._on_change = on_change
        self.leases = {lease.id: lease for lease in store.leases()}

    def save(self, lease: Lease) -> None:
        self._store.save_lease(lease)
        self.note_saved(lease)

    def note_saved(self, lease: Lease) -> None:
        self.leases[lease.id] = lease
        self._events.publish("lease", views.lease(lease, None))
        self._on_change()

    def close(self, lease_id: str) -> None:
        """End a lease. Those nested in it now hold their whole claims themselves."""
        ended = self.leases.get(lease_id)
        if ended is None:
            return
        with self._store.together(survives_power_cut=False):
            for other in self.leases.values():
                is_sibling = other is not ended and (other.process, other.parent_id) == (ended.process, ended.parent_id)
                if is_sibling and other.process:
                    other.baseline = None  # what the ended lease leaves behind must not pass for this one's use
                    self._store.save_lease(other)
            for nested in [each for each in self.leases.values() if each.parent_id == lease_id]:
                nested.parent_id, nested.grant = None, replace(nested.grant, drawn=Counter())
                self.save(nested)
            self._store.delete_lease(lease_id)
        self._events.publish("lease_ended", views.lease(self.leases.pop(lease_id), None))
        self._on_change()

    def if_open(self, lease_id: str | None) -> str | None:
        return lease_id if lease_id in self.leases else None

    def parent_for(self, pid: int | None, *, of_its_own: Collection[str] | None = None) -> str | None:
        """Return the lease that a claim by `pid` is made inside, unless that would nest too deeply."""
        parent_id = self._enclosing(pid, of_its_own)
        if parent_id and len(list(lineage(self.leases[parent_id], self.leases))) >= _DEEPEST_NESTING:
            raise LimitError(f"claims may be nested {_DEEPEST_NESTING} deep; check that a script does not call itself")
        return parent_id

    def _enclosing(self, pid: int | None, of_its_own: Collection[str] | None) -> str | None:
        """Return the innermost lease whose process tree or container holds `pid`.

        A process with several leases can say which of them, if any, the claim is made in.
        """
        if pid is None:
            return None
        newest_first = sorted(self.leases.values(), key=lambda lease: lease.granted_at, reverse=True)
        if of_its_own is not None:
            newest_first = [
                each for each in newest_first if each.id in of_its_own or not each.process or each.process.pid != pid
            ]
        for ancestor in procfs.ancestry(pid):
            for lease in newest_first:
                if ancestor in (lease.process, lease.container and lease.container.init):
                    return lease.id
        container_id = procfs.container_id(pid)
        return next((each.id for each in newest_first if each.container and each.container.id == container_id), None)

    def set_missing_baselines(self, reading: Reading, measured: dict[str, Lease]) -> None:
        """A holder that could not be measured whole at its grant is credited from the first time that it can be."""
        for lease in self.leases.values():
            is_same_holder = (
                lease.id in measured
                and measured[lease.id].container == lease.container
                and measured[lease.id].baseline is None
            )
            if lease.baseline is None and is_same_holder and (baseline := baseline_in(reading, lease.id)):
                lease.baseline = baseline
                self._store.save_lease(lease)


def baseline_in(reading: Reading, key: str) -> Baseline | None:
    usage = reading.usage.get(key)
    return Baseline(usage, reading.meminfo.shared_bytes) if usage and usage.is_whole else None
