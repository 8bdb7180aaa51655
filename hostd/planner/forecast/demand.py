"""A service's demand over the week, learned from the times of its requests.

A few weeks hold only a few Tuesdays, which is too little to show where a quiet stretch ends. So each weekday borrows
the record of the weekdays that are used like it: five working days share one curve, and a busy Saturday keeps its own.

Use at the same time on most days is a habit. All other use is stray, and says little about when the next will come: a
gap between stray bursts is not evidence of quiet. So strays count against the hours around them, on every day.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby, pairwise

from hostd.planner.clock import DAY_S, HOUR_S, MINUTE_S, Span

REMEMBERED_S = 28 * DAY_S
_TRUSTED_AFTER_S = 7 * DAY_S
_TOO_RECENT_S = HOUR_S  # whether it is in use right now is for `after_idle` to say
_BIN_S = 5 * MINUTE_S
_BLUR_BINS = 3  # habits drift, so a request counts for this many bins on either side
_QUIET_REQUESTS_PER_HOUR = 0.3
_ALIKE_SHARE_OF_HOURS = 0.5
_HABIT_SHARE_OF_DAYS = 0.5
_HABIT_EDGE_BINS = 12
_STRAY_BINS = 6  # a burst counts once for each half hour that it touches
_STRAY_BLUR_BINS = 36
_QUIET_STRAYS_PER_HOUR = 0.06
_LEAST_QUIET_BINS = 96  # however irregular the use, the quietest eight hours will do
_TOLERABLE_WAIT_S_PER_HOUR = 90  # that requests may be expected to lose, for each hour of a loan
_LONGEST_TOLERABLE_S = 30 * MINUTE_S
_PAUSE_STEP_S = 5 * MINUTE_S
_LONGEST_PAUSE_S = 45 * MINUTE_S
_USEFUL_LULL_S = 15 * MINUTE_S

_HOUR_BINS = HOUR_S // _BIN_S
_DAY_BINS = DAY_S // _BIN_S
_WEEK_BINS = 7 * _DAY_BINS


@dataclass(frozen=True)
class Demand:
    requests_per_hour: Sequence[float] = (0.0,) * _WEEK_BINS  # by local time of the week
    utc_offset_s: float = 0
    watched_s: float = 0
    is_habit: Sequence[bool] = (False,) * _WEEK_BINS
    strays_per_hour: Sequence[float] = (0.0,) * _DAY_BINS  # by local time of day
    lulls_s: Sequence[float] = ()  # between one request and the next, in order of length

    @property
    def is_trusted(self) -> bool:
        """Whether every day of the week has been seen."""
        return self.watched_s >= _TRUSTED_AFTER_S

    @cached_property
    def tolerable_s(self) -> float:
        """The longest that a job which cannot be interrupted may keep it outside its habits, when it is not quiet.

        A request comes with the strays' chance, and then waits for half of such a job on average.
        """
        longest_s = 2 * _TOLERABLE_WAIT_S_PER_HOUR / max(*self.strays_per_hour, _QUIET_STRAYS_PER_HOUR)
        return min(longest_s, _LONGEST_TOLERABLE_S) if self.is_trusted else 0

    def quiet(self, within: Span) -> list[Span]:
        """Return the quiet stretches of each week that touches `within`. One may end where the next begins."""
        return self._weekly(self._quiet_in_week, within)

    def habits(self, within: Span) -> list[Span]:
        """As `quiet`, for the stretches in which it is used on most days."""
        return self._weekly(self._habits_in_week, within)

    def pause_s(self, swaps: int) -> float:
        """Return the idle time after which a burst is probably over, and which a day reaches at most `swaps` times."""

        def longer_than(length_s: float) -> int:
            return len(self.lulls_s) - bisect_right(self.lulls_s, length_s)

        for pause_s in range(0, _LONGEST_PAUSE_S, _PAUSE_STEP_S):
            lulls = longer_than(pause_s)
            if 2 * longer_than(pause_s + _USEFUL_LULL_S) >= lulls and lulls * DAY_S <= swaps * self.watched_s:
                return pause_s
        return _LONGEST_PAUSE_S

    def _weekly(self, spans: list[Span], within: Span) -> list[Span]:
        first, last = (int((at + self.utc_offset_s) // _BIN_S // _WEEK_BINS) for at in within)
        weeks = [week * _WEEK_BINS * _BIN_S - self.utc_offset_s for week in range(first, last + 1)]
        return [(week + start, week + end) for week in weeks for start, end in spans]

    @cached_property
    def _habits_in_week(self) -> list[Span]:
        return _stretches(self.is_habit)

    @cached_property
    def _quiet_in_week(self) -> list[Span]:
        strays = list(self.strays_per_hour) * 7
        outside_habits = sorted(rate for rate, is_habit in zip(strays, self.is_habit, strict=True) if not is_habit)
        most_strays = max([_QUIET_STRAYS_PER_HOUR, *outside_habits[: 7 * _LEAST_QUIET_BINS]])
        rates = zip(self.requests_per_hour, strays, strict=True)
        return _stretches(rate < _QUIET_REQUESTS_PER_HOUR and stray_rate <= most_strays for rate, stray_rate in rates)


def learn_demand(requests_at: Iterable[float], watched_since: float, now: float, utc_offset_s: float = 0) -> Demand:
    """Time before `watched_since` is unknown, not quiet."""
    since, until = max(watched_since, now - REMEMBERED_S), now - _TOO_RECENT_S
    first, last = (int((at + utc_offset_s) // _BIN_S) for at in (since, until))
    requests, watched = [0] * _WEEK_BINS, [0] * _WEEK_BINS
    for each in range(first, last + 1):
        watched[each % _WEEK_BINS] += 1
    times = sorted(at for at in requests_at if since <= at <= until)
    bins = [int((at + utc_offset_s) // _BIN_S) for at in times]
    for each in bins:
        requests[each % _WEEK_BINS] += 1
    watched_s = max(0, now - since)
    alike = _alike_days(requests) if watched_s >= _TRUSTED_AFTER_S else [list(range(7))] * 7
    days = _pooled(watched, alike)
    curve = zip(_blurred(_pooled(requests, alike), _BLUR_BINS), _blurred(days, _BLUR_BINS), strict=True)
    rates = [count * _HOUR_BINS / seen if seen else 0.0 for count, seen in curve]
    is_habit = _habits(set(bins), alike, days, rates)
    strays = _strays_per_hour({each for each in bins if not is_habit[each % _WEEK_BINS]}, watched_s)
    lulls_s = sorted(later - at for at, later in pairwise(times)) if watched_s >= _TRUSTED_AFTER_S else []
    return Demand(rates, utc_offset_s, watched_s, is_habit, strays, lulls_s)


def _habits(used_bins: set[int], alike: list[list[int]], days: list[int], rates: list[float]) -> list[bool]:
    """One day more is counted as unused, so that a single day never makes a habit."""
    days_used = [0] * _WEEK_BINS
    for each in {each + drift for each in used_bins for drift in range(-_BLUR_BINS, _BLUR_BINS + 1)}:
        days_used[each % _WEEK_BINS] += 1
    shares = zip(_pooled(days_used, alike), days, strict=True)
    near = _blurred([used > _HABIT_SHARE_OF_DAYS * (seen + 1) for used, seen in shares], _HABIT_EDGE_BINS)
    return [count > 0 and rate >= _QUIET_REQUESTS_PER_HOUR for count, rate in zip(near, rates, strict=True)]


def _strays_per_hour(stray_bins: set[int], watched_s: float) -> list[float]:
    day = [0] * _DAY_BINS
    for half_hour in {each // _STRAY_BINS for each in stray_bins}:
        day[(half_hour * _STRAY_BINS + _STRAY_BINS // 2) % _DAY_BINS] += 1
    hours = max(watched_s, _TRUSTED_AFTER_S) / DAY_S * (2 * _STRAY_BLUR_BINS + 1) / _HOUR_BINS
    return [count / hours for count in _blurred(day, _STRAY_BLUR_BINS)]


def _stretches(flags: Iterable[bool]) -> list[Span]:
    runs = [(flag, len(list(bins)) * _BIN_S) for flag, bins in groupby(flags)]
    ends = accumulate(length_s for _, length_s in runs)
    return [(end - length_s, end) for (flag, length_s), end in zip(runs, ends, strict=True) if flag]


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


def _blurred(cycle: Sequence[int], reach: int) -> list[int]:
    """Return the sum over each bin and `reach` more on either side."""
    sums = [0, *accumulate([*cycle[-reach:], *cycle, *cycle[:reach]])]
    return [sums[each + 2 * reach + 1] - sums[each] for each in range(len(cycle))]
