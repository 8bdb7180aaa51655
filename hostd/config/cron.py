"""Cron lines, read as Vixie cron and cronie read them."""

import calendar
import re
from dataclasses import dataclass
from typing import NamedTuple

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ITEM = re.compile(r"(?:\*|(?P<first>\w{1,9})-(?P<last>\w{1,9}))(?:/(?P<step>\d{1,4}))?|(?P<only>\w{1,9})", re.ASCII)
_LEAP_YEAR = 2000


class _Field(NamedTuple):
    name: str
    lowest: int
    highest: int
    names: str = ""

    def values(self, text: str) -> frozenset[int]:
        return frozenset(value for item in text.split(",") for value in self._span(item))

    def _span(self, item: str) -> range:
        parts = _ITEM.fullmatch(item)
        if parts is None or not (step := int(parts["step"] or 1)):
            raise ValueError(f"cannot read the {self.name} {item!r}; write it like 5, 1-5, 1,3, */2 or 1-5/2")
        first = self._number(parts["only"] or parts["first"] or str(self.lowest))
        last = self._number(parts["only"] or parts["last"] or str(self.highest))
        if self.name == "weekday" and first and not last:
            last = 7  # as in mon-sun
        if first > last:
            raise ValueError(f"the {self.name} range {item!r} runs backwards; write two, with a comma between them")
        return range(first, last + 1, step)

    def _number(self, word: str) -> int:
        names = self.names.split()
        if word in names:
            return self.lowest + names.index(word)
        if word.isdecimal() and self.lowest <= int(word) <= self.highest:
            return int(word)
        by_name = f", or {names[0]} to {names[-1]}" if names else ""
        raise ValueError(f"there is no {self.name} {word!r}; use {self.lowest} to {self.highest}{by_name}")


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day", 1, 31),
    _Field("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Field("weekday", 0, 7, "sun mon tue wed thu fri sat"),
)


@dataclass(frozen=True)
class CronLine:
    text: str
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]  # 0 is Sunday
    either_day_will_do: bool  # both day fields are restricted, so a match of one is enough
    is_fixed_time: bool  # it names its times of day, so a clock change neither drops nor repeats them

    @property
    def has_a_date(self) -> bool:
        return any(min(self.days) <= calendar.monthrange(_LEAP_YEAR, month)[1] for month in self.months)


def parse_cron(text: object) -> CronLine:
    typed = " ".join(str(text).split())
    words = _NICKNAMES.get(typed.lower(), typed.lower()).split()
    if len(words) != len(_FIELDS):
        fix = "write minute, hour, day, month and weekday, such as '30 2 * * mon-fri', or one of"
        raise ValueError(f"{typed[:40]!r} is not a cron line; {fix} {', '.join(_NICKNAMES)}")
    minutes, hours, days, months, weekdays = (field.values(word) for field, word in zip(_FIELDS, words, strict=True))
    any_minute, any_hour, any_day, _, any_weekday = (word.startswith("*") for word in words)  # so `*/2` counts too
    line = CronLine(
        typed,
        minutes,
        hours,
        days,
        months,
        weekdays=frozenset(day % 7 for day in weekdays),
        either_day_will_do=not (any_day or any_weekday),
        is_fixed_time=not (any_minute or any_hour),
    )
    if not (line.has_a_date or line.either_day_will_do):
        raise ValueError(f"would never run, because that month has no day {min(days)}; choose another")
    return line
