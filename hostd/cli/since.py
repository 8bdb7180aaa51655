"""A moment in the past as people give it, read on this box's clock."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from hostd.core.units import parse_duration

_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
_FORMS = "write a time such as 22:00, a date such as 2027-01-31 or '2027-01-31 22:00', or a duration such as 12h"


def parse_since(text: str, now: datetime | None = None) -> float:
    """A time of day is the last time that the clock showed it."""
    now = now or datetime.now()
    if clock := _TIME_OF_DAY.fullmatch(text.strip()):
        today = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
        return (today if today <= now else today - timedelta(days=1)).timestamp()
    with suppress(ValueError):
        return max(0, now.timestamp() - parse_duration(text))
    with suppress(ValueError, OverflowError):
        return max(0, datetime.fromisoformat(text.strip()).timestamp())
    raise ValueError(f"{text[:40]!r} is not a time; {_FORMS}")
