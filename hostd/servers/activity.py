"""When a server was last used, and whether that went through its gateway."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hostd.core.clock import Clock
from hostd.servers.protocol import Observation

# A server that counts no requests is at work when it uses the CPU, as inference on a GPU does too.
_IDLE_CPU_S = 0.1
_IDLE_CPU_FRACTION = 0.02
_COUNTER_LAG_S = 1.0


@dataclass(frozen=True)
class Sample:
    at: float
    observation: Observation
    cpu_s: float

    def shows_work_since(self, earlier: "Sample") -> bool:
        seen = self.observation
        if seen.requests_running or seen.requests_waiting or seen.work_marks - earlier.observation.work_marks:
            return True
        if seen.requests_running is not None or seen.is_asleep or seen.models == ():
            return False
        return self.cpu_s - earlier.cpu_s > _IDLE_CPU_S + _IDLE_CPU_FRACTION * (self.at - earlier.at)


class Activity:
    """Whoever makes a server work says so here. Times are monotonic."""

    def __init__(self, clock: Clock, on_use: Callable[[], None] = lambda: None, last_use: float | None = None) -> None:
        self._clock = clock
        self._on_use = on_use
        self.in_flight = 0  # requests that hostd has made or passed on, and that have not ended
        self.used_at = self._clock.monotonic()  # or since when it is known to be idle
        self.last_use = last_use  # by the wall clock
        self.requests = 0  # for work, through a gateway
        self.bypassed_at = -math.inf
        self._working = 0
        self._explained_until = -math.inf
        self._sample: Sample | None = None
        self._by_model: dict[str, Activity] = {}

    def of_model(self, name: str) -> "Activity":
        """For a server that loads several."""
        if name not in self._by_model:
            self._by_model[name] = Activity(self._clock)
        return self._by_model[name]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Cover a request that must not be cut off, but makes the server do no work."""
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1

    @contextmanager
    def working(self, *, is_use: bool) -> Iterator[None]:
        """Cover work that hostd knows of. Its own is not use."""
        self._working += 1
        try:
            with self.reading():
                yield
        finally:
            self._working -= 1
            self._explained_until = self._clock.monotonic() + _COUNTER_LAG_S
            if is_use:
                self.note_use()

    def note_request(self) -> None:
        self.requests += 1

    def restart_idle_time(self) -> None:
        self.used_at = self._clock.monotonic()

    def note_use(self) -> None:
        self.restart_idle_time()
        self.last_use = self._clock.time()
        self._on_use()

    def note_sample(self, sample: Sample | None) -> None:
        """Take in a poll's findings, or that there were none."""
        earlier, self._sample = self._sample, sample
        if sample is None or earlier is None:
            self.restart_idle_time()  # nothing is known of the time before
        elif sample.shows_work_since(earlier) and not self._working and earlier.at > self._explained_until:
            self.bypassed_at = sample.at
            self.note_use()
