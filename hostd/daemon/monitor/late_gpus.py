"""Waiting a moment for a GPU driver that has fallen silent.

Without its figures, servers and jobs look empty, and their memory looks like other programs'. A request that a swap
would serve is then refused, a start's peak gets no room, and the day's plan loses its loans.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from hostd.core.clock import Clock
from hostd.daemon.monitor.reading import Reading, Subjects

_PATIENCE_S = 2.0
_GAP_S = 0.02


class Survey(NamedTuple):
    subjects: Subjects
    reading: Reading


@dataclass
class LateGpus:
    _is_urgent: Callable[[], bool]
    _clock: Clock
    _give_up_at: float = -inf  # a driver that has never given its figures is not waited for

    async def wait_out(self, survey: Callable[[], Awaitable[Survey | None]]) -> Survey | None:
        """Survey the box, and again while the driver's silence is new."""
        while (found := await survey()) and not found.reading.is_whole:
            now = self._clock.monotonic()
            self._give_up_at = min(self._give_up_at, now + _PATIENCE_S)
            if now >= self._give_up_at or self._is_urgent():
                return found
            await asyncio.sleep(_GAP_S)
        if found:
            self._give_up_at = inf
        return found
