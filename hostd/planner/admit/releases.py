"""Which services give memory up now, and which take it back."""

from collections import Counter
from collections.abc import Sequence

from hostd.core.claims import Grant
from hostd.core.ledger import total
from hostd.core.reasons import Blocked, KeptForService, LoanFailed, NeedsMemory, Reason, WaitsForQuiet
from hostd.core.swaps import Release
from hostd.planner.lenders import Lender, LenderState
from hostd.planner.replanning import needs_new_plan
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter

NOTABLE_FRACTION = 0.2  # of a job's claim: other jobs' models that take more than this are in its way

_FRESH_PLAN_S = 1.0  # on a busy box every plan is out of date by the time it is ready, so a fresh one stands anyway


def loans(snapshot: Snapshot) -> tuple[list[str], list[str]]:
    """Return the services to lend and those to restore: the day plan's, if it still stands."""
    day, now = snapshot.day, snapshot.now
    if not (day and (day.lend or day.restore)) or (now - day.made_at >= _FRESH_PLAN_S and needs_new_plan(snapshot)):
        return [], []
    lend = [each.name for each in snapshot.lendable if each.name in day.lend and each.may_go(now)]
    lent = (each for each in snapshot.lenders if each.name in day.restore and each.state is LenderState.LENT)
    return lend, [each.name for each in lent if not _is_borrowed(each, snapshot)]


def _is_borrowed(lender: Lender, snapshot: Snapshot) -> bool:
    """Whether it could come back only by stopping a service on demand that has not yet been idle for its `linger`."""
    now, room = snapshot.now, snapshot.ledger.headroom_later()
    on_demand = [each for each in snapshot.residents if each.release is Release.STOP]
    in_use = total(each.frees for each in on_demand if each.idle_at(lender.keep_s, now) > now)
    spare = total(each.frees for each in on_demand) - in_use
    owed = snapshot.services[lender.name].owed if in_use else Counter()
    return any(in_use[pool] and size > room.get(pool, 0) + spare[pool] for pool, size in owed.items())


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
