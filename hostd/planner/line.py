"""The waiters in the order in which they are decided, arranged so that a long line costs no more than a short one.

Jobs that differ only a little in size, and in nothing else that a decision reads, form a group. If a job as small and
as short as any in its group would have to wait, then all of the group must, and the planner passes over it whole.
"""

from bisect import bisect_right, insort
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from math import inf
from typing import NamedTuple

from hostd.planner.day_plan import DayPlan
from hostd.planner.waiter import STARVED_AFTER_S, Waiter

_Precedence = tuple[int, float]  # a rank, as a tuple that sorts quickly


class Place(NamedTuple):
    """Sorts in the line's order."""

    day_index: int  # its index in the day plan or, for a newer waiter, that of the first there that it outranks
    is_in_day: bool
    precedence: _Precedence
    serial: int  # no two share one, so waiters themselves are never compared
    waiter: Waiter


@dataclass(frozen=True)
class Group:
    places: Sequence[Place]  # in order

    @cached_property
    def least(self) -> Waiter:
        """A made-up member that is as easy to admit as any real one."""
        waiters = [place.waiter for place in self.places]
        claim = replace(
            waiters[0].claim,
            memory_bytes=min(each.claim.memory_bytes for each in waiters),
            gpu_memory_bytes=min(each.claim.gpu_memory_bytes for each in waiters),
        )
        forecasts = {each.forecast for each in waiters if each.forecast}
        shortest = min(forecasts, key=lambda forecast: forecast.cautious_s(), default=None)
        oldest = replace(waiters[0].rank, queued_at=min(each.rank.queued_at for each in waiters))
        return replace(waiters[0], claim=claim, forecast=shortest, rank=oldest)


@dataclass(frozen=True)
class Line:
    """Follows the day plan's order, and puts each waiter that the plan does not know ahead of the first it outranks."""

    day: DayPlan | None = None
    made_at: float = 0
    good_until: float = inf  # when the next waiter has starved, which changes its rank
    groups: Mapping[Hashable, Group] = field(default_factory=dict)
    digest: int = 0  # of the waiters that a day plan places, so that a change in them is noticed at no cost
    _day_indices: Mapping[str, int] = field(default_factory=dict)
    _lowest_so_far: Sequence[_Precedence] = ()  # at each index of the day plan
    _next_serial: int = 0

    @classmethod
    def of(cls, waiters: Iterable[Waiter], day: DayPlan | None, now: float) -> "Line":
        if isinstance(waiters, Line) and waiters.day is day and waiters.made_at <= now < waiters.good_until:
            return waiters
        by_key = {waiter.key: waiter for waiter in waiters}
        planned = [by_key[key] for key in (day.waiting if day else ()) if key in by_key]
        indices = {waiter.key: index for index, waiter in enumerate(planned)}
        lowest = list(accumulate((_precedence(waiter, now) for waiter in planned), max))
        return cls(day, now, _day_indices=indices, _lowest_so_far=lowest).adding(by_key.values())

    def __iter__(self) -> Iterator[Waiter]:
        return (place.waiter for place in sorted(chain.from_iterable(each.places for each in self.groups.values())))

    @property
    def heads(self) -> list[Waiter]:
        """The first of each group."""
        return [group.places[0].waiter for group in self.groups.values()]

    def place_of(self, waiter: Waiter, number: int) -> Place:
        """Where it would stand as the newcomer of this number, counting from zero."""
        precedence, index = _precedence(waiter, self.made_at), self._day_indices.get(waiter.key)
        day_index = bisect_right(self._lowest_so_far, precedence) if index is None else index
        return Place(day_index, index is not None, precedence, self._next_serial + number, waiter)

    def adding(self, waiters: Iterable[Waiter]) -> "Line":
        grown: dict[Hashable, list[Place]] = {}
        good_until, digest, count = self.good_until, self.digest, 0
        for count, waiter in enumerate(waiters, start=1):
            if (key := self._group_key(waiter)) not in grown:
                grown[key] = list(self.groups[key].places) if key in self.groups else []
            insort(grown[key], self.place_of(waiter, count - 1))
            digest += _digest(waiter)
            if not waiter.is_starved(self.made_at):
                good_until = min(good_until, waiter.rank.queued_at + STARVED_AFTER_S)
        groups = {**self.groups, **{key: Group(places) for key, places in grown.items()}}
        return replace(
            self, groups=groups, good_until=good_until, digest=digest, _next_serial=self._next_serial + count
        )

    def without(self, waiter: Waiter) -> "Line":
        groups, key = dict(self.groups), self._group_key(waiter)
        if rest := [place for place in groups.pop(key).places if place.waiter is not waiter]:
            groups[key] = Group(rest)
        return replace(self, groups=groups, digest=self.digest - _digest(waiter))

    def _group_key(self, waiter: Waiter) -> Hashable:
        """Whatever a new rule reads of a waiter belongs here, or in `Group.least`."""
        if not waiter.is_unattended:
            return waiter.key
        claim, booking = waiter.claim, self.day.waiting.get(waiter.key) if self.day else None
        return (
            (claim.memory_bytes.bit_length(), claim.gpu_memory_bytes.bit_length(), waiter.forecast is None),
            (*claim.slots.items(), claim.cards, claim.may_use_floor, claim.is_lasting),
            (waiter.obeys_pause, bool(waiter.after), waiter.is_provisional),
            waiter.service and (waiter.service.name, *waiter.service.model_bytes.items()),
            self.day
            and booking
            and (booking.start_at == self.day.made_at, type(booking.wait), self.day.awaits_loan(waiter.key)),
        )


def _precedence(waiter: Waiter, now: float) -> _Precedence:
    rank = waiter.rank_at(now)
    return -rank.priority, rank.queued_at


def _digest(waiter: Waiter) -> int:
    sizes = (waiter.claim.memory_bytes, waiter.claim.gpu_memory_bytes)
    return hash((waiter.key, sizes, waiter.deadline_at, waiter.after, waiter.is_provisional)) * waiter.is_planned
