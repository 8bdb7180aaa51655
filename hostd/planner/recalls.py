"""What it takes to get a lent service back, for telling its owner. Nothing here decides anything."""

from dataclasses import dataclass
from math import inf

from hostd.core.claims import Amounts, Grant
from hostd.core.ledger import Account, total
from hostd.planner.admit.interruptions import find_preemption, shortfall, victims, with_more
from hostd.planner.admit.starts import claims_to_grow, final_size, together
from hostd.planner.admit.swaps import releasable
from hostd.planner.lenders import Lender
from hostd.planner.placement import placements
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Start, Waiter


@dataclass(frozen=True)
class Holder:
    """Work that has memory which the service needs."""

    job_id: str | None  # None for a plain lease
    name: str
    ends_at: float | None  # None when nothing is known
    is_guess: bool  # false when a grace, a timeout or an expiry ends it by then


@dataclass(frozen=True)
class Recall:
    interrupted: tuple[Holder, ...] = ()  # now, or if any is awaited, once those have ended
    awaited: tuple[Holder, ...] = ()  # they may not be interrupted


@dataclass(frozen=True)
class Absence:
    """How long a request could find a service lent to one job."""

    service: str
    wait_s: float | None  # the wake included; None when nothing is known of the job's length
    is_guess: bool  # false when the job's grace or timeout bounds it


def recall(snapshot: Snapshot, service: str) -> Recall:
    """Name the work that stands between a service and its start. That is none if ending it all would not do."""
    starts = (each for each in snapshot.line.heads if isinstance(each.growth, Start))
    waiter = next((each for each in starts if each.growth and each.growth.service == service), None)
    if waiter is None or waiter.growth is None:
        return Recall()
    from_services = releasable(waiter, snapshot)
    need = together(claims_to_grow(service, final_size(waiter.growth, snapshot), from_services, snapshot))
    left, candidates = with_more(snapshot.ledger.headroom(), from_services), victims(snapshot)
    awaited = _first_to_end(shortfall(need, with_more(left, total(each.frees for each in candidates))), snapshot)
    later = with_more(left, total(account.held for account in awaited))
    preemption = find_preemption(waiter, [Grant(need.amounts)], later, candidates)
    names = {lease.job_id: lease.name for lease in snapshot.ledger.leases.values()}
    chosen = preemption.victims if preemption else ()
    return Recall(
        interrupted=tuple(Holder(each.job_id, names[each.job_id], each.gone_at, bool(awaited)) for each in chosen),
        awaited=tuple(_holder(account, snapshot) for account in awaited),
    )


def absence(snapshot: Snapshot, job: Waiter) -> Absence | None:
    """Return None unless the day plan lends a service for this job, which may have started already."""
    name = snapshot.day.borrowers.get(job.key) if snapshot.day else None
    lender = next((each for each in snapshot.lenders if each.name == name), None)
    if lender is None or _fits_beside(lender, job, snapshot):
        return None
    if job.preemptible:
        return Absence(lender.name, job.preemptible.grace_s + lender.wake_s, is_guess=False)
    wait_s = job.length_s + lender.wake_s if job.length_s < inf else None
    return Absence(lender.name, wait_s, is_guess=job.length_s != job.timeout_s)


def _fits_beside(lender: Lender, job: Waiter, snapshot: Snapshot) -> bool:
    """Whether it waits, and would fit as things are with the service up. It then only shares another job's loan."""
    ledger = snapshot.ledger
    if any(lease.job_id == job.key for lease in ledger.leases.values()):
        return False
    left = {name: amount - lender.frees[name] * lender.is_away for name, amount in ledger.headroom().items()}
    options = placements(job.claim, ledger)
    return isinstance(options, list) and any(not shortfall(each, left) & lender.frees for each in options)


def _first_to_end(short: Amounts, snapshot: Snapshot) -> list[Account]:
    """Return the work, none of it preemptible, whose end makes up `short` soonest."""
    ending = (each for each in snapshot.ledger.accounts if not (each.is_lasting or snapshot.run_of(each).preemptible))
    chosen = sorted(ending, key=lambda account: _holder(account, snapshot).ends_at or inf)
    if short - total(account.held for account in chosen):
        return []
    for account in chosen[::-1]:
        if not short - total(other.held for other in chosen if other is not account):
            chosen = [other for other in chosen if other is not account]
    return chosen


def _holder(account: Account, snapshot: Snapshot) -> Holder:
    lease, run = account.leases[0], snapshot.run_of(account)
    elapsed_s = snapshot.now - lease.granted_at
    left_s = run.expected_s(elapsed_s) if run.forecast else run.longest_s(elapsed_s)
    is_sure = (run.timeout_s is not None and left_s >= run.timeout_s - elapsed_s) or (run.forecast and not lease.job_id)
    return Holder(lease.job_id, lease.name, snapshot.now + left_s if left_s < inf else None, not is_sure)
