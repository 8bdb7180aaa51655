"""Sizes and durations, as people type them and as they read them."""

import re

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
LARGEST_NUMBER = 2**62  # of bytes or seconds

_NUMBER = r"([0-9]{1,18}(?:\.[0-9]{1,18})?|\.[0-9]{1,18})"
_SIZE = re.compile(rf"{_NUMBER}\s*([a-z]*)")
_DURATION_PART = re.compile(rf"{_NUMBER}\s*(ms|s|m|h|d)\s*")

_BYTES_PER_UNIT = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_TOKENS_PER_UNIT = {"": 1, "k": KIB, "m": MIB}
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_size(text: str) -> int:
    """Return the bytes in `text`. G, Gi and GiB are binary and GB is decimal, in any letter case."""
    match = _SIZE.fullmatch(text.strip().lower())
    if match is None:
        raise ValueError(f"{text[:40]!r} is not a size; write a number and a unit, such as '8GiB' or '1.5GB'")
    number, unit = match.groups()
    if not unit and float(number):
        raise ValueError(f"{number!r} has no unit; add one, such as '{number}GiB' or '{number}MiB'")
    if unit and unit not in _BYTES_PER_UNIT:
        raise ValueError(f"{text[:40]!r} has an unknown unit; use MiB, GiB, MB or GB")
    whole, _, fraction = number.partition(".")
    size_bytes: int = int(whole + fraction) * _BYTES_PER_UNIT[unit or "b"] // 10 ** len(fraction)
    if size_bytes > LARGEST_NUMBER:
        raise ValueError(f"{text[:40]!r} is too large to be a size; check its unit")
    return size_bytes


def parse_duration(text: str) -> float:
    """Return the seconds in `text`, such as '90s', '10m' or '1h30m'."""
    typed = text.strip().lower()
    if typed == "0":
        return 0.0
    if not typed or _DURATION_PART.sub("", typed):
        raise ValueError(f"{text[:40]!r} is not a duration; write a number and a unit, such as '90s', '10m' or '2h'")
    duration_s = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in _DURATION_PART.findall(typed))
    if duration_s > LARGEST_NUMBER:
        raise ValueError(f"{text[:40]!r} is too long to be a duration; check its unit")
    return duration_s


def parse_tokens(text: str) -> int:
    """Return the tokens in `text`. Context lengths are powers of two, so 32k is 32768 in either case."""
    match = _SIZE.fullmatch(text.strip().lower())
    tokens = int(float(match[1]) * _TOKENS_PER_UNIT.get(match[2], 0)) if match else 0
    if not 0 < tokens <= 2**31 or (match and not match[2] and "." in match[1]):
        raise ValueError(f"{text[:40]!r} is not a number of tokens; write it like 8192 or 32k")
    return tokens


def format_size(size_bytes: int | None) -> str:
    if size_bytes is None:
        return "unknown"
    if size_bytes >= GIB - MIB // 2:
        return f"{size_bytes / GIB:.1f} GiB"
    if 0 < size_bytes < MIB:
        return "under 1 MiB"
    return f"{size_bytes / MIB:.0f} MiB"


def format_duration(duration_s: float) -> str:
    minutes, seconds = divmod(round(duration_s), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"
