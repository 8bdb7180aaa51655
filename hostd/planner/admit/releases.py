"""Which services give memory up now, and which take it back."""

from collections.abc import Sequence

from hostd.core.claims import Grant
from hostd.core.reasons import Blocked, KeptForService, LoanFailed, MemoryHeld, NeedsMemory, Reason, WaitsForQuiet
from hostd.planner.lenders import LenderState
from hostd.planner.replanning import needs_new_plan
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Load, Waiter

NOTABLE_FRACTION = 0.2  # of a job's claim: other jobs' models that take more than this are in its way

_FRESH_PLAN_S = 1.0  # on a busy box every plan is out of date by the time it is ready, so a fresh one stands anyway


def loans(snapshot: Snapshot) -> tuple[list[str], list[str]]:
    """Return the services to lend and those to restore: the day plan's, if it still stands."""
    day, now = snapshot.day, snapshot.now
    if not (day and (day.lend or day.restore)) or (now - day.made_at >= _FRESH_PLAN_S and needs_new_plan(snapshot)):
        return [], []
    lend = [each.name for each in snapshot.lendable if each.name in day.lend and each.may_go(now)]
    return lend, [
        each.name for each in snapshot.lendable if each.name in day.restore and each.state is LenderState.LENT
    ]


def unloads(snapshot: Snapshot, decided: Sequence[tuple[Waiter, Grant | Reason]]) -> list[str]:
    """Return the idle services whose loaded models keep a start, a load or their own next job waiting."""
    working = {lease.service for lease in snapshot.ledger.leases.values()}
    next_jobs: dict[str, tuple[Waiter, Reason]] = {}
    in_the_way = set()
    for waiter, decision in decided:
        if waiter.service and isinstance(decision, Grant):
            working.add(waiter.service.name)
        elif waiter.service and isinstance(decision, Reason) and not isinstance(decision, Blocked):
            next_jobs.setdefault(waiter.service.name, (waiter, decision))
        if waiter.growth and isinstance(decision, NeedsMemory):
            in_the_way |= {name for name, each in snapshot.services.items() if each.has_leftovers}
        if isinstance(waiter.growth, Load) and isinstance(decision, MemoryHeld):
            own = snapshot.services[waiter.growth.service]
            if own.may_unload and own.loaded[decision.pool] >= decision.short_bytes:
                in_the_way.add(waiter.growth.service)  # as the server itself would, if it knew of the ledger
    in_the_way |= {name for name, job in next_jobs.items() if name in snapshot.services and _is_crowded(snapshot, *job)}
    return sorted(in_the_way - working)


def _is_crowded(snapshot: Snapshot, job: Waiter, reason: Reason) -> bool:
    """Whether it is short of memory while its service holds models that earlier jobs left, and that it cannot use."""
    assert job.service
    claimed_bytes = job.claim.gpu_memory_bytes or job.claim.memory_bytes
    usable_bytes = job.claim.on(None).total() - snapshot.discounted(job).claim.on(None).total()
    return (
        isinstance(reason, NeedsMemory | WaitsForQuiet | KeptForService | LoanFailed)
        and snapshot.services[job.service.name].has_leftovers
        and snapshot.loaded_bytes(job) - usable_bytes > claimed_bytes * NOTABLE_FRACTION
    )
