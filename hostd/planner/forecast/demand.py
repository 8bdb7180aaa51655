"""A service's demand over the week, learned from the times of its requests.

A few weeks hold only a few Tuesdays, which is too little to show where a quiet stretch ends. So each weekday borrows
the record of the weekdays that are used like it: five working days share one curve, and a busy Saturday keeps its own.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from hostd.planner.clock import DAY_S, HOUR_S, MINUTE_S, Span

REMEMBERED_S = 28 * DAY_S
_TRUSTED_AFTER_S = 7 * DAY_S
_TOO_RECENT_S = HOUR_S  # whether it is in use right now is for `after_idle` to say
_BIN_S = 5 * MINUTE_S
_BLUR_BINS = 3  # habits drift, so a request counts for this many bins on either side
_QUIET_REQUESTS_PER_HOUR = 0.3
_ALIKE_SHARE_OF_HOURS = 0.5

_HOUR_BINS = HOUR_S // _BIN_S
_DAY_BINS = DAY_S // _BIN_S
_WEEK_BINS = 7 * _DAY_BINS


@dataclass(frozen=True)
class Demand:
    requests_per_hour: Sequence[float] = (0.0,) * _WEEK_BINS  # by local time of the week
    utc_offset_s: float = 0
    watched_s: float = 0

    @property
    def is_trusted(self) -> bool:
        """Whether every day of the week has been seen."""
        return self.watched_s >= _TRUSTED_AFTER_S

    def quiet(self, within: Span) -> list[Span]:
        """Return the quiet stretches of each week that touches `within`. One may end where the next begins."""
        first, last = (int((at + self.utc_offset_s) // _BIN_S // _WEEK_BINS) for at in within)
        weeks = [week * _WEEK_BINS * _BIN_S - self.utc_offset_s for week in range(first, last + 1)]
        return [(week + start, week + end) for week in weeks for start, end in self._quiet_in_week]

    @cached_property
    def _quiet_in_week(self) -> list[Span]:
        runs = groupby(range(_WEEK_BINS), key=lambda each: self.requests_per_hour[each] < _QUIET_REQUESTS_PER_HOUR)
        quiet_runs = [list(bins) for is_quiet, bins in runs if is_quiet]
        return [(bins[0] * _BIN_S, (bins[-1] + 1) * _BIN_S) for bins in quiet_runs]


def learn_demand(requests_at: Iterable[float], watched_since: float, now: float, utc_offset_s: float = 0) -> Demand:
    """Time before `watched_since` is unknown, not quiet."""
    since, until = max(watched_since, now - REMEMBERED_S), now - _TOO_RECENT_S
    first, last = (int((at + utc_offset_s) // _BIN_S) for at in (since, until))
    requests, watched = [0] * _WEEK_BINS, [0] * _WEEK_BINS
    for each in range(first, last + 1):
        watched[each % _WEEK_BINS] += 1
    for at in requests_at:
        if since <= at <= until:
            requests[int((at + utc_offset_s) // _BIN_S) % _WEEK_BINS] += 1
    watched_s = max(0, now - since)
    alike = _alike_days(requests) if watched_s >= _TRUSTED_AFTER_S else [list(range(7))] * 7
    curve = zip(_blurred(_pooled(requests, alike)), _blurred(_pooled(watched, alike)), strict=True)
    return Demand([count * _HOUR_BINS / bins if bins else 0.0 for count, bins in curve], utc_offset_s, watched_s)


def _alike_days(requests: list[int]) -> list[list[int]]:
    """Return, for each weekday, those that are used in mostly the same hours. A lone request is not use."""
    by_hour = [sum(requests[start : start + _HOUR_BINS]) for start in range(0, _WEEK_BINS, _HOUR_BINS)]
    used = [{hour for hour in range(24) if by_hour[day * 24 + hour] > 1} for day in range(7)]
    return [
        [day for day, other in enumerate(used) if len(hours & other) >= _ALIKE_SHARE_OF_HOURS * len(hours | other)]
        for hours in used
    ]


def _pooled(week: list[int], alike: list[list[int]]) -> list[int]:
    days = [week[start : start + _DAY_BINS] for start in range(0, _WEEK_BINS, _DAY_BINS)]
    return [sum(counts) for group in alike for counts in zip(*(days[day] for day in group), strict=True)]


def _blurred(week: list[int]) -> list[int]:
    around = week[-_BLUR_BINS:] + week + week[:_BLUR_BINS]
    return [sum(around[each : each + 2 * _BLUR_BINS + 1]) for each in range(_WEEK_BINS)]
