"""A deadline or a start as people give it, read on this box's clock."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator

from hostd.core.units import parse_duration

_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
_EARLIEST, _LATEST = 1e9, 1e11  # a smaller number was meant as something else than seconds since 1970
_FORMS = "write a time such as 07:00, a date and time such as '2027-01-31 07:00', or a duration such as 3h"


def parse_deadline(given: object, now: float) -> float:
    return _parse_moment(given, now, "a deadline")


def parse_start(given: object, now: float) -> float:
    return now if str(given).strip().lower() == "now" else _parse_moment(given, now, "a time to start")


def _deadline_or_none(given: object) -> float | None:
    return None if str(given).strip().lower() == "none" else parse_deadline(given, time.time())


def _parse_moment(given: object, now: float, what: str) -> float:
    is_number = isinstance(given, int | float)
    moment = given if isinstance(given, int | float) else _moment_in(str(given).strip(), now)
    if moment is None or not _EARLIEST < moment < _LATEST:
        raise ValueError(f"{str(given)[:40]!r} is not {what}; {_FORMS}")
    if moment < now and not is_number:  # a program's may pass on its way here, and the job still runs
        raise ValueError(f"{str(given)[:40]!r} has passed; {_FORMS}")
    return moment


def _moment_in(text: str, now: float) -> float | None:
    if clock := _TIME_OF_DAY.fullmatch(text):
        today = datetime.fromtimestamp(now).replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
        return (today if today.timestamp() > now else today + timedelta(days=1)).timestamp()
    with suppress(ValueError):
        return now + parse_duration(text)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp() if ":" in text else None
    return None


Deadline = Annotated[
    float, BeforeValidator(lambda given: parse_deadline(given, time.time()), json_schema_input_type=float | str)
]
DeadlineOrNone = Annotated[float | None, BeforeValidator(_deadline_or_none, json_schema_input_type=float | str | None)]
Start = Annotated[
    float, BeforeValidator(lambda given: parse_start(given, time.time()), json_schema_input_type=float | str)
]
