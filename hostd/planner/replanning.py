"""Whether a day plan still stands."""

from collections.abc import Hashable, Mapping, Sequence

from hostd.core.claims import HOST, Amounts
from hostd.core.leases import Lease
from hostd.core.ledger import Ledger, total
from hostd.planner.day_plan import GRACE_S
from hostd.planner.snapshot import Snapshot

_NOTABLE_SHARE_OF_POOL = 0.01


def needs_new_plan(snapshot: Snapshot) -> bool:
    """Whether something has happened since the snapshot's own plan was made, or that plan has had its time."""
    day, ledger = snapshot.day, snapshot.ledger
    if day is None or has_news(snapshot) or not day.made_at <= snapshot.now < day.replan_at:
        return True
    if snapshot.now > day.made_at + GRACE_S and day.has_starts:
        return True  # a job that should have started has not
    has_other_room = _differ(ledger.headroom_later(), day.room_later, ledger)
    return has_other_room or _differ(lendable_bytes(snapshot), day.lendable_bytes, ledger)


def has_news(snapshot: Snapshot) -> bool:
    """Whether work or a service has come, gone or changed. Time that passes and memory that drifts are no news."""
    return snapshot.day is None or snapshot.day.facts != facts(snapshot, snapshot.day.lend)


def facts(snapshot: Snapshot, lend: Sequence[str]) -> Hashable:
    """What a plan that lends these services is made from."""
    ledger = snapshot.ledger
    return (
        snapshot.line.digest,
        (ledger.kind, snapshot.is_paused, snapshot.store_trouble, frozenset(snapshot.suspended_pids)),
        frozenset((each.id, each.grant.amounts.total()) for each in ledger.leases.values() if _matters(each, ledger)),
        frozenset(key for key, run in snapshot.runs.items() if run.stopping_since is not None),
        frozenset(item for item in snapshot.pinned_until.items() if snapshot.is_pinned(item[0])),
        frozenset(service.name for service in ledger.services if service.is_starting),
        frozenset((name, each.hindrance, each.kept_models) for name, each in snapshot.services.items()),
        frozenset((each.name, each.state if each.is_away or each.name in lend else None) for each in snapshot.lendable),
    )


def lendable_bytes(snapshot: Snapshot) -> Amounts:
    return total(each.frees for each in snapshot.lendable)


def _differ(present: Mapping[str, int], planned: Mapping[str, int], ledger: Ledger) -> bool:
    return any(
        abs(present.get(name, 0) - planned.get(name, 0)) > pool.total_bytes * _NOTABLE_SHARE_OF_POOL
        for name, pool in ledger.pools.items()
    )


def _matters(lease: Lease, ledger: Ledger) -> bool:
    """A program may take small leases many times a second, and none of them moves a job."""
    amounts, notable_bytes = lease.grant.amounts, ledger.pools[HOST].total_bytes * _NOTABLE_SHARE_OF_POOL
    return bool(lease.job_id or amounts.keys() - {HOST} or amounts[HOST] > notable_bytes)
