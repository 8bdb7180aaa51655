"""What is free of every resource at every moment ahead, and the first place where a piece of work fits.

The search asks that tens of thousands of times a plan. So all the resources of one moment are packed into one integer,
a field each, and every field is offset by its top bit. One subtraction then takes a need from them all, and the top
bits that survive say which had enough.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from math import inf
from typing import NamedTuple, Self

_FIELD_BITS = 64
_TOP_BIT = 1 << (_FIELD_BITS - 1)


class Need(NamedTuple):
    """Amounts, packed."""

    taken: int
    required: int  # less than `taken` for work that may use the floor
    top_bits: int  # of the resources that it uses

    def fits(self, room: int) -> bool:
        return (room - self.required) & self.top_bits == self.top_bits


class Packing:
    def __init__(self, resources: Iterable[str]) -> None:
        self._shifts = {name: index * _FIELD_BITS for index, name in enumerate(resources)}

    def pack(self, amounts: Mapping[str, int]) -> int:
        return sum(amount << self._shifts[name] for name, amount in amounts.items() if name in self._shifts)

    def need(self, amounts: Mapping[str, int], allowance: Mapping[str, int] | None = None) -> Need:
        taken = self.pack(amounts)
        return Need(taken, taken - self.pack(allowance or {}), self.pack(dict.fromkeys(amounts, _TOP_BIT)))

    def room(self, amounts: Mapping[str, int]) -> int:
        return self.pack(amounts) + self.pack(dict.fromkeys(self._shifts, _TOP_BIT))

    def amount(self, room: int, resource: str) -> int:
        return (room >> self._shifts[resource]) % (1 << _FIELD_BITS) - _TOP_BIT


class Timeline:
    """Work is booked for its expected run. At a recall, when lent memory goes back, its cautious run counts too."""

    def __init__(self, now: float, room: int) -> None:
        self._times = [now, inf]
        self._rooms = [room]  # from each time until the next
        self._recalls: list[float] = []
        self._rooms_at_recalls: list[int] = []

    def copy(self) -> Self:
        other = object.__new__(type(self))  # several times as fast as `copy.copy`
        other._recalls = self._recalls
        other._times, other._rooms, other._rooms_at_recalls = self._times[:], self._rooms[:], self._rooms_at_recalls[:]
        return other

    def set_recalls(self, times: Iterable[float]) -> None:
        """Call this once the loans are in, and before any work is."""
        self._recalls = sorted(times)
        self._rooms_at_recalls = [self.room_at(at) for at in self._recalls]

    def room_at(self, at: float) -> int:
        return self._rooms[bisect_right(self._times, at) - 1]

    def add(self, packed: int, start: float, end: float) -> None:
        times, rooms = self._times, self._rooms
        first = bisect_left(times, start)
        if times[first] != start:
            times.insert(first, start)
            rooms.insert(first, rooms[first - 1])
        last = bisect_left(times, end, first)
        if times[last] != end:
            times.insert(last, end)
            rooms.insert(last, rooms[last - 1])
        for index in range(first, last):
            rooms[index] += packed

    def book(self, taken: int, start: float, end: float, cautious_s: float) -> None:
        self.add(-taken, start, end)
        for index, at in enumerate(self._recalls):
            if start < at < start + cautious_s:
                self._rooms_at_recalls[index] -= taken

    def first_fit(self, need: Need, start: float, expected_s: float, cautious_s: float) -> float:
        """Return the first time from `start` at which `need` is free for a whole run, or infinity."""
        _, required, top_bits = need
        times, rooms = self._times, self._rooms
        for index in range(bisect_right(times, start) - 1, len(rooms)):
            if (rooms[index] - required) & top_bits != top_bits:  # `need.fits`, without the cost of a call
                start = times[index + 1]
            elif start + expected_s <= times[index + 1]:
                break
        for at, room in zip(self._recalls, self._rooms_at_recalls, strict=True):
            if start < at < start + cautious_s and not need.fits(room):
                return self.first_fit(need, at, expected_s, cautious_s)
        return start

    def free_until(self, need: Need, start: float) -> float:
        """Return the first time from `start` at which `need` is not free, or infinity."""
        for index in range(bisect_right(self._times, start) - 1, len(self._rooms)):
            if not need.fits(self._rooms[index]):
                return max(start, self._times[index])
        return inf

    def is_recall(self, at: float) -> bool:
        return at in self._recalls

    def is_free_up_to_a_recall(self, need: Need, after: float, by: float) -> bool:
        for at in self._recalls:
            if after < at <= by and need.fits(self._rooms[bisect_left(self._times, at) - 1]):
                return True
        return False

    def shortages(self, need: Need, start: float, end: float) -> list[tuple[float, float]]:
        """Return the parts of a time in which `need` is not free."""
        times = self._times
        return [
            (max(start, times[index]), min(end, times[index + 1]))
            for index in range(bisect_right(times, start) - 1, bisect_left(times, end))
            if not need.fits(self._rooms[index])
        ]
