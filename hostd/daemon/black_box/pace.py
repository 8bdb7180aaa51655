"""When the black box writes: early enough for a runaway, and seldom enough for a box that is full for weeks.

A runaway goes from calm to frozen in seconds, so memory counts as tight as soon as a fall is heading for the floor.
A full box that merely breathes writes little, since only a new low is news. An allowance bounds all the rest.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

_TIGHT_FLOORS = 2
_LOOK_AHEAD_S = 20.0
_RATE_OVER_S = 2.0
_LOW_KEPT_S = 60.0
_TIGHT_HEARTBEAT_S, _CALM_HEARTBEAT_S = 30.0, 300.0
_CALM_AFTER_S = 10.0
_MOST_SAVED_WRITES = 240
_EARNS_A_WRITE_S = 10.0


class _Level(NamedTuple):
    at: float
    available_bytes: int


@dataclass
class Pace:
    _floor_bytes: int
    _notable_bytes: int
    is_tight: bool = False
    is_falling: bool = False  # to a new low, at the latest look
    _looks: deque[_Level] = field(default_factory=deque)
    _written: deque[_Level] = field(default_factory=deque)
    _written_at: float = -math.inf
    _was_tight: bool = False  # at the latest write
    _calm_at: float = -math.inf
    _allowance: float = _MOST_SAVED_WRITES

    def is_due(self, now: float, available_bytes: int) -> bool:
        """Take in a look at the box, and return whether to write."""
        if self._looks:
            self._allowance = min(_MOST_SAVED_WRITES, self._allowance + (now - self._looks[-1].at) / _EARNS_A_WRITE_S)
        if self._soon_bytes(_Level(now, available_bytes)) < _TIGHT_FLOORS * self._floor_bytes:
            self._calm_at = now + _CALM_AFTER_S
        self.is_tight = now < self._calm_at

        while self._written and now - self._written[0].at > _LOW_KEPT_S:
            self._written.popleft()
        low_bytes = min((each.available_bytes for each in self._written), default=math.inf)
        was_falling = self.is_falling  # the holders' figures lag, so a fall is followed by one more write
        self.is_falling = self.is_tight and available_bytes <= low_bytes - self._notable_bytes
        is_stale = now - self._written_at >= (_TIGHT_HEARTBEAT_S if self.is_tight else _CALM_HEARTBEAT_S)
        if self._allowance < 1 or not (self.is_falling or was_falling or is_stale or self.is_tight != self._was_tight):
            return False
        self._allowance -= 1
        self._written.append(_Level(now, available_bytes))
        self._written_at, self._was_tight = now, self.is_tight
        return True

    def _soon_bytes(self, look: _Level) -> float:
        """Return what will be left shortly, if the steepest fall of the last moments goes on."""
        while len(self._looks) > 1 and look.at - self._looks[0].at > _RATE_OVER_S:
            self._looks.popleft()
        falls = ((each.available_bytes - look.available_bytes, look.at - each.at) for each in self._looks)
        bytes_per_s = max((size / span_s for size, span_s in falls if size >= self._notable_bytes), default=0)
        self._looks.append(look)
        return look.available_bytes - bytes_per_s * _LOOK_AHEAD_S
