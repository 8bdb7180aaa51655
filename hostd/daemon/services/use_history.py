"""What is kept of the use of each service: its times, for forecasts, and its score, for swaps."""

from collections.abc import Iterable
from functools import partial

from hostd.core.clock import Clock
from hostd.planner.forecast.recent_use import RecentUse
from hostd.servers.activity import Activity
from hostd.store.requests import RequestTimes

_REPLAYED_USES = 200


class UseHistory:
    def __init__(self, services: Iterable[str], times: RequestTimes, clock: Clock) -> None:
        self.times = times
        self.recent = RecentUse()
        self._clock = clock
        for _, name in sorted((at, each) for each in services for at in times.of(each)[-_REPLAYED_USES:]):
            self.recent.note(name)

    def activity_of(self, service: str) -> Activity:
        """Return a new one, whose uses are kept here."""
        return Activity(self._clock, partial(self._note, service), max(self.times.of(service), default=None))

    def _note(self, service: str) -> None:
        self.times.add_now(service)
        self.recent.note(service)
