"""When a cron line is next due, as an APScheduler trigger.

APScheduler's own reading of a line is not cron's: its weekdays start on Monday, it wants both day fields to match, and
it has other ideas about daylight saving. So it only matches readings of a wall clock here, in UTC, which has no gaps.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

from hostd.config.cron import CronLine

_MINUTE = timedelta(minutes=1)


class CronLineTrigger(BaseTrigger):  # type: ignore[misc]
    def __init__(self, line: CronLine, zone: tzinfo | None) -> None:
        """With no `zone`, the line is in the box's own."""
        self._line = line
        self._zone = zone
        times = {"minute": _listed(line.minutes), "hour": _listed(line.hours), "month": _listed(line.months)}
        by_date, by_weekday = {"day": _listed(line.days)}, {"day_of_week": _listed((d - 1) % 7 for d in line.weekdays)}
        days = [by_date, by_weekday] if line.either_day_will_do else [by_date | by_weekday]
        if not line.has_a_date:
            days = [by_weekday]  # APScheduler would search to the year 9999 for the 30th of February
        self._matcher = OrTrigger([CronTrigger(**times, **day, timezone=UTC) for day in days])

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        """Look on from now, so that APScheduler never lists each run that a long gap has missed."""
        return datetime.fromtimestamp(self.after(now.timestamp()), UTC)

    def after(self, moment: float) -> float:
        """Return the first time after `moment` at which the line is due."""
        start = datetime.fromtimestamp(moment, self._zone).replace(tzinfo=None, fold=0)
        shown_at = self._moments(start)
        readings = self._readings_from(start - timedelta(seconds=shown_at[-1] - shown_at[0]))  # which may come again
        due: list[float] = []
        while True:
            moments = self._due_at(next(readings))
            due += [each for each in moments if each > moment]
            if moments and moments[0] > moment:
                return min(due)

    def _readings_from(self, reading: datetime) -> Iterator[datetime]:
        while True:
            reading = self._matcher.get_next_fire_time(None, reading.replace(tzinfo=UTC)).replace(tzinfo=None)
            yield reading
            reading += _MINUTE

    def _due_at(self, reading: datetime) -> list[float]:
        if not self._line.is_fixed_time:
            return self._moments(reading)
        while not (moments := self._moments(reading)):
            reading += _MINUTE
        return moments[:1]

    def _moments(self, reading: datetime) -> list[float]:
        """Return when the clock shows this: twice as it goes back, and never if it jumps past."""
        moments = {reading.replace(tzinfo=self._zone, fold=fold).timestamp() for fold in (0, 1)}
        return sorted(at for at in moments if datetime.fromtimestamp(at, self._zone).replace(tzinfo=None) == reading)


def _listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))
