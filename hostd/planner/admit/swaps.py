"""Which services would give way to a waiter that is short of memory, and when.

A request for a model may have the memory of any service on demand, once that has had its turn. If the model is itself
on demand, it may borrow from a lender that has been idle. A job that is preemptible or will be over soon may have the
memory of an idle service on demand. Any other job must wait for a loan, which the day plan decides.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from math import inf
from typing import Any

from hostd.core.claims import Amounts, Grant
from hostd.core.ledger import total
from hostd.core.reasons import NeedsMemory, WaitsForIdle, WaitsForTurn
from hostd.core.swaps import Cause, Departure, Release
from hostd.planner.admit.cover import cheapest_cover
from hostd.planner.residents import Resident
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Load, Waiter

_LEAST_USE = 0.01  # of one that has never been asked for, so that a slow start still counts against stopping it
_LEAST_COST_S = 0.001


@dataclass(frozen=True)
class Trade:
    """The residents that make room for one waiter."""

    waiter: Waiter
    residents: tuple[Resident, ...]
    at: float  # when all of them are free to go

    @property
    def frees(self) -> Amounts:
        return total(each.frees for each in self.residents)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.residents)

    def is_imminent(self, now: float) -> bool:
        """Whether its memory is seconds away. A request that is still running may take an hour."""
        return self.at <= now and all(each.idle_since is not None for each in self.residents)

    def may_go_beside(self, earlier: "Trade") -> bool:
        is_for_another_request = self.waiter.growth is not None and self.waiter.key != earlier.waiter.key
        return is_for_another_request and set(self.names).isdisjoint(earlier.names)

    def as_far_as_begun(self) -> "Trade":
        return replace(self, residents=tuple(each for each in self.residents if each.leaves_for))

    def departures(self) -> dict[str, Departure]:
        cause = Cause.REQUEST if self.waiter.growth else Cause.JOB
        return {
            each.name: Departure(each.release, cause, self.waiter.key, self.waiter.label) for each in self.residents
        }

    def awaited_idle(self) -> list[Resident]:
        """Return those that go only if no request comes for a while, which may be never."""
        return [
            each for each in self.residents if _must_be_idle(each, self.waiter) and not _is_leaving(each, self.waiter)
        ]

    def reason(self, shortage: NeedsMemory, now: float) -> NeedsMemory:
        awaited = self.awaited_idle()
        if awaited and self.at > now:
            idle_s = max(each.after_idle_s for each in awaited)
            return WaitsForIdle(**figures(shortage), services=self.names, idle_s=idle_s, start_at=self.at)
        return WaitsForTurn(**figures(shortage), services=self.names, start_at=self.at)


def figures(shortage: NeedsMemory) -> dict[str, Any]:
    return {each.name: getattr(shortage, each.name) for each in fields(NeedsMemory)}


def candidates(waiter: Waiter, snapshot: Snapshot) -> list[Resident]:
    """Return the residents whose memory `waiter` may have at some time."""
    if growth := waiter.growth:
        own = snapshot.services[growth.service]
        others = (each for each in snapshot.residents if each.name != growth.service)
        allowed = [each for each in others if each.is_going or each.release is Release.STOP or own.is_on_demand]
        return allowed + ([own.spare_model] if isinstance(growth, Load) and own.spare_model and own.may_unload else [])
    if not waiter.is_job or waiter.claim.is_lasting or waiter.claim.may_use_floor:
        return []
    # The work that a service does for a job is a request too.
    is_exempt = waiter.service or waiter.preemptible or waiter.is_starved(snapshot.now)
    return [
        each
        for each in snapshot.residents
        if each.release is Release.STOP and (is_exempt or waiter.length_s <= each.max_wait_s)
        if not (waiter.service and waiter.service.name == each.name)
    ]


def releasable(waiter: Waiter, snapshot: Snapshot) -> Amounts:
    """Return the most that could be freed for a start or a load, which includes the models that jobs have left."""
    residents = candidates(waiter, snapshot)
    names = {each.name for each in residents}
    leftovers = (each.loaded for name, each in snapshot.services.items() if each.has_leftovers and name not in names)
    return total([*(each.frees for each in residents), *leftovers])


def find_trade(
    waiter: Waiter, options: Iterable[Grant], left: Mapping[str, int], snapshot: Snapshot, without: Collection[str] = ()
) -> Trade | None:
    """Return the cheapest way to make room for one of `options`. Those that have begun to leave for it stay in it."""
    residents = [each for each in candidates(waiter, snapshot) if each.name not in without]
    leaving = [each for each in residents if _is_leaving(each, waiter)]
    rest = [each for each in residents if not _is_leaving(each, waiter)]
    free_at = [max(snapshot.now, _free_at(each, waiter, snapshot)) for each in rest]
    offers = [(each.frees, _cost_s(each) + at - snapshot.now) for each, at in zip(rest, free_at, strict=True)]
    covers = []
    for option in options if residents else ():
        short = +Counter({name: amount - left.get(name, 0) for name, amount in option.amounts.items()})
        if (cover := cheapest_cover(short - total(each.frees for each in leaving), offers)) is not None:
            covers.append(cover)
    if not covers:
        return None
    best = min(covers, key=lambda cover: sum(offers[index][1] for index in cover))
    at = max((free_at[index] for index in best), default=snapshot.now)
    chosen = (*leaving, *(rest[index] for index in best))
    return Trade(waiter, chosen, at) if chosen else None


def trade_for_a_place(waiter: Waiter, snapshot: Snapshot) -> Trade | None:
    """A server that holds as many models as it may would drop one itself, even in the middle of a request."""
    load = waiter.growth
    if not (isinstance(load, Load) and load.most_models):
        return None
    own = snapshot.services[load.service]
    if own.model_count < load.most_models or own.spare_model is None:
        return None
    at = snapshot.now if _is_leaving(own.spare_model, waiter) else _free_at(own.spare_model, waiter, snapshot)
    return Trade(waiter, (own.spare_model,), max(snapshot.now, at))


def has_a_turn(job: Waiter, snapshot: Snapshot) -> bool:
    """Whether the memory that is being freed just now is for brief jobs, or for a request that came after this one."""
    awaited = set() if job.growth else {each.leaves_for for each in candidates(job, snapshot) if each.is_going}
    asked_at = {each.key: each.rank.queued_at for each in snapshot.line.heads if each.growth} if awaited else {}
    queued_at = inf if job.preemptible else job.rank.queued_at  # the request would only interrupt it again
    return any(key not in asked_at or queued_at < asked_at[key] for key in awaited if key)


def expired(snapshot: Snapshot) -> dict[str, Departure]:
    """Return the departures of those that have been idle for their `unload_after`."""
    return {
        each.name: Departure(each.release, Cause.IDLE)
        for each in snapshot.residents
        if each.unload_after_s and each.idle_at(each.unload_after_s, snapshot.now) <= snapshot.now
    }


def _is_leaving(resident: Resident, waiter: Waiter) -> bool:
    return resident.is_going or resident.leaves_for == waiter.key


def _must_be_idle(resident: Resident, waiter: Waiter) -> bool:
    return resident.release is Release.LEND or not waiter.growth


def _free_at(resident: Resident, waiter: Waiter, snapshot: Snapshot) -> float:
    if not waiter.growth or _must_be_idle(resident, waiter):
        return resident.idle_at(resident.after_idle_s, snapshot.now)
    other_start_s = None if isinstance(waiter.growth, Load) else snapshot.services[waiter.growth.service].start_s
    return resident.turn_ends_at(waiter.rank.queued_at, other_start_s, snapshot.now)


def _cost_s(resident: Resident) -> float:
    """The time that its next callers can be expected to lose. One that is in use has such a caller already."""
    use = max(resident.recent_use, _LEAST_USE) + (resident.idle_since is None)
    return max(use * resident.start_s, _LEAST_COST_S)
