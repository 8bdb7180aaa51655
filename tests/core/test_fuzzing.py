"""Sizes, durations and deadlines: any text gives a usable value, or a short message."""

import time
from datetime import datetime
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from hostd.core.units import LARGEST_NUMBER, format_duration, format_size, parse_duration, parse_size
from hostd.jobs.deadlines import parse_deadline

NOW = 1_800_000_000.0
PARTS = [
    *"0179.,:-+TZ \t\n\N{NO-BREAK SPACE}\N{ARABIC-INDIC DIGIT THREE}smhdkb",
    "GiB",
    "9" * 18,
    "2027-01-31",
    "07:00",
]

texts = st.lists(st.sampled_from(PARTS), max_size=8).map("".join) | st.text(max_size=12)


def read(parse, text):
    try:
        return parse(text)
    except ValueError as error:
        message = str(error)
    assert message.isprintable()
    assert len(message) < 600
    assert "; " in message  # the fix follows the cause
    return None


def check_text(text):
    for parse, show in ((parse_size, format_size), (parse_duration, format_duration)):
        if (value := read(parse, text)) is not None:
            assert 0 <= value <= LARGEST_NUMBER
            assert show(value)
            assert parse(f" {text.upper()}\r\n") == value
    if (moment := read(lambda given: parse_deadline(given, NOW), text)) is not None:
        assert datetime.fromtimestamp(moment).timestamp() >= NOW


@given(texts)
def test_any_text_gives_a_usable_value_or_names_the_fix(text):
    check_text(text)


@given(st.integers(0, 10**6), st.text("0123456789", min_size=1, max_size=18), st.sampled_from(["GiB", "GB", "B"]))
def test_a_size_is_exact_and_rounds_down(whole, fraction, unit):
    exact = Fraction(f"{whole}.{fraction}") * {"GiB": 2**30, "GB": 10**9, "B": 1}[unit]
    assert parse_size(f"{whole}.{fraction}{unit}") == int(exact)


@given(st.integers(0, 3599))
def test_a_duration_that_was_shown_can_be_typed_back(duration_s):
    assert parse_duration(format_duration(duration_s)) == duration_s


@given(st.integers(0, 365 * 86400), st.integers(0, 23), st.integers(0, 59))
def test_a_time_of_day_is_the_next_one(later_s, hour, minute):
    now = NOW + later_s
    moment = parse_deadline(f"{hour}:{minute:02}", now)
    assert 0 < moment - now <= 25 * 3600  # a day on which the clocks go back is that long
    assert time.localtime(moment).tm_min == minute
