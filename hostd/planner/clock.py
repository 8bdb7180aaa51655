"""Local time, as arithmetic on seconds since 1970."""

from collections.abc import Iterable
from datetime import UTC, datetime

MINUTE_S = 60
HOUR_S = 60 * MINUTE_S
DAY_S = 24 * HOUR_S

Span = tuple[float, float]  # from, and until


def format_clock(at: float, utc_offset_s: float) -> str:
    hours, minutes = divmod(int((at + utc_offset_s) % DAY_S // MINUTE_S), 60)
    return f"{hours:02}:{minutes:02}"


def format_moment(at: float, now: float, utc_offset_s: float) -> str:
    """As `format_clock`, with the date if the clock will show that time sooner."""
    day = datetime.fromtimestamp(at + utc_offset_s, UTC)
    return format_clock(at, utc_offset_s) + (f" on {day:%a %d %b}" if at - now > DAY_S else "")


def daily(hours: Iterable[Span], within: Span, utc_offset_s: float) -> list[Span]:
    """Repeat `hours`, in seconds from local midnight, over each day that touches `within`. They may cross midnight."""
    first, last = (int((at + utc_offset_s) // DAY_S) for at in within)
    midnights = [day * DAY_S - utc_offset_s for day in range(first - 1, last + 1)]
    return [(day + start, day + end + (DAY_S if end <= start else 0)) for start, end in hours for day in midnights]


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    left = merged(spans)
    for first, last in holes:
        parts = (part for start, end in left for part in ((start, min(end, first)), (max(start, last), end)))
        left = [(start, end) for start, end in parts if start < end]
    return left


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined
