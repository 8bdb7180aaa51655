"""The waiters in the order in which they are decided, arranged so that a long line costs no more than a short one.

Jobs that differ only a little in size, and in nothing else that a decision reads, form a group. If its smallest and
shortest jobs would have to wait, then all of the group must, and the planner passes over it whole.
"""

from bisect import bisect_right, insort
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from math import inf
from typing import NamedTuple

from hostd.planner.day_plan import DayPlan
from hostd.planner.waiter import Waiter

_Precedence = tuple[int, float]  # a rank, as a tuple that sorts quickly


class Place(NamedTuple):
    """Sorts in the line's order."""

    day_index: int  # its index in the day plan or, for a newer waiter, that of the first there that it outranks
    is_in_day: bool
    precedence: _Precedence
    serial: int  # no two share one, so waiters themselves are never compared
    waiter: Waiter


@dataclass(frozen=True, eq=False)
class Group:
    places: Sequence[Place]  # in order

    def next_hopeful(self, start: int, has_a_chance: Callable[[Waiter], bool]) -> int | None:
        """Return the first index from `start` whose waiter may have a chance. It halves its way there."""
        if start >= len(self.places) or not has_a_chance(self._ideal):
            return None
        if len(self.places) == 1:
            return 0
        if len(self._easiest) > 1 and not any(map(has_a_chance, self._easiest)):
            return None
        first, second = self._halves
        if (index := first.next_hopeful(start, has_a_chance)) is not None:
            return index
        index = second.next_hopeful(max(0, start - len(first.places)), has_a_chance)
        return None if index is None else len(first.places) + index

    @cached_property
    def _halves(self) -> tuple["Group", "Group"]:
        middle = len(self.places) // 2
        return Group(self.places[:middle]), Group(self.places[middle:])

    @cached_property
    def _ideal(self) -> Waiter:
        """As small as the smallest member, and as short as the shortest. One question about it usually settles all."""
        shortest, claims = min(self._easiest, key=lambda each: each.length_s), [each.claim for each in self._easiest]
        memory_bytes = min(each.memory_bytes for each in claims)
        gpu_memory_bytes = min(each.gpu_memory_bytes for each in claims)
        return replace(
            shortest, claim=replace(shortest.claim, memory_bytes=memory_bytes, gpu_memory_bytes=gpu_memory_bytes)
        )

    @cached_property
    def _easiest(self) -> list[Waiter]:
        """The members that no other beats in both size and length, each as if it had waited longest of all."""
        waiters = {
            (each.claim.memory_bytes, each.claim.gpu_memory_bytes, each.length_s): each for *_, each in self.places
        }
        kept: list[tuple[int, int, float]] = []
        for point in sorted(waiters):
            if not any(other[1] <= point[1] and other[2] <= point[2] for other in kept):
                kept.append(point)
        oldest = min((place.waiter for place in self.places), key=lambda each: each.starves_at)
        return [replace(waiters[point], rank=oldest.rank, earliest_at=oldest.earliest_at) for point in kept]


@dataclass(frozen=True)
class Line:
    """Follows the day plan's order, and puts each waiter that the plan does not know ahead of the first it outranks."""

    day: DayPlan | None = None
    made_at: float = 0
    good_until: float = inf  # when the next waiter starves, which changes its rank, or reaches its earliest start
    groups: Mapping[Hashable, Group] = field(default_factory=dict)
    digest: int = 0  # of the waiters that a day plan places, so that a change in them is noticed at no cost
    _day_indices: Mapping[str, int] = field(default_factory=dict)
    _worst_so_far: Sequence[_Precedence] = ()  # the rank that sorts last, up to each index of the day plan
    _next_serial: int = 0

    @classmethod
    def of(cls, waiters: Iterable[Waiter], day: DayPlan | None, now: float) -> "Line":
        if isinstance(waiters, Line) and waiters.day is day and waiters.made_at <= now < waiters.good_until:
            return waiters
        by_key = {waiter.key: waiter for waiter in waiters}
        planned = [by_key[key] for key in (day.waiting if day else ()) if key in by_key]
        indices = {waiter.key: index for index, waiter in enumerate(planned)}
        worst = list(accumulate((_precedence(waiter, now) for waiter in planned), max))
        return cls(day, now, _day_indices=indices, _worst_so_far=worst).adding(by_key.values())

    def __iter__(self) -> Iterator[Waiter]:
        return (place.waiter for place in sorted(chain.from_iterable(each.places for each in self.groups.values())))

    @property
    def heads(self) -> list[Waiter]:
        """The first of each group."""
        return [group.places[0].waiter for group in self.groups.values()]

    def place_of(self, waiter: Waiter, number: int) -> Place:
        """Where it would stand as the newcomer of this number, counting from zero."""
        precedence, index = _precedence(waiter, self.made_at), self._day_indices.get(waiter.key)
        day_index = bisect_right(self._worst_so_far, precedence) if index is None else index
        return Place(day_index, index is not None, precedence, self._next_serial + number, waiter)

    def adding(self, waiters: Iterable[Waiter]) -> "Line":
        grown: dict[Hashable, list[Place]] = {}
        good_until, digest, count = self.good_until, self.digest, 0
        for count, waiter in enumerate(waiters, start=1):
            if (key := self._group_key(waiter)) not in grown:
                grown[key] = list(self.groups[key].places) if key in self.groups else []
            insort(grown[key], self.place_of(waiter, count - 1))
            digest += _digest(waiter)
            for at in (waiter.starves_at, waiter.earliest_at):
                if at is not None and self.made_at < at < good_until:
                    good_until = at
        groups = {**self.groups, **{key: Group(places) for key, places in grown.items()}}
        return replace(
            self, groups=groups, good_until=good_until, digest=digest, _next_serial=self._next_serial + count
        )

    def without(self, waiters: Collection[Waiter]) -> "Line":
        groups, keys = dict(self.groups), {waiter.key for waiter in waiters}
        for key in set(map(self._group_key, waiters)):
            if rest := [place for place in groups.pop(key).places if place.waiter.key not in keys]:
                groups[key] = Group(rest)
        return replace(self, groups=groups, digest=self.digest - sum(map(_digest, waiters)))

    def _group_key(self, waiter: Waiter) -> Hashable:
        """Whatever a new rule reads of a waiter belongs here, or in `Group._easiest`."""
        if not waiter.is_unattended:
            return waiter.key
        claim, booking = waiter.claim, self.day.waiting.get(waiter.key) if self.day else None
        return (
            (claim.memory_bytes.bit_length(), claim.gpu_memory_bytes.bit_length(), waiter.forecast is None),
            (*claim.slots.items(), claim.cards, claim.may_use_floor, claim.is_lasting, claim.is_guess),
            (waiter.obeys_pause, bool(waiter.after), waiter.is_provisional, waiter.preemptible is None),
            waiter.earliest_at is not None and self.made_at < waiter.earliest_at,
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
    terms = (waiter.rank.priority, waiter.deadline_at, waiter.earliest_at, waiter.timeout_s, waiter.preemptible)
    return hash((waiter.key, sizes, terms, waiter.after, waiter.is_provisional)) * waiter.is_planned
