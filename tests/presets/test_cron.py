"""When cron lines are due."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostd.config.cron import parse_cron
from hostd.jobs.presets.trigger import CronLineTrigger


def runs(line, start, count, zone="UTC", form="%a %d %b %H:%M"):
    trigger, zone = CronLineTrigger(parse_cron(line), ZoneInfo(zone)), ZoneInfo(zone)
    moments = [datetime.fromisoformat(start).replace(tzinfo=zone).timestamp()]
    for _ in range(count):
        moments.append(trigger.after(moments[-1]))
    return [datetime.fromtimestamp(moment, zone).strftime(form) for moment in moments[1:]]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("0 3 * * 0", ["Sun 04 Jan 03:00", "Sun 11 Jan 03:00"]),
        ("0 3 * * 7", ["Sun 04 Jan 03:00", "Sun 11 Jan 03:00"]),
        ("0 3 * * 1-5", ["Thu 01 Jan 03:00", "Fri 02 Jan 03:00", "Mon 05 Jan 03:00"]),
        ("0 3 * * Sat-SUN", ["Sat 03 Jan 03:00", "Sun 04 Jan 03:00", "Sat 10 Jan 03:00"]),
        ("0 3 * * */3", ["Sat 03 Jan 03:00", "Sun 04 Jan 03:00", "Wed 07 Jan 03:00"]),
        ("0 3 6 * fri", ["Fri 02 Jan 03:00", "Tue 06 Jan 03:00", "Fri 09 Jan 03:00"]),  # either day
        ("0 3 */2 * fri", ["Fri 09 Jan 03:00", "Fri 23 Jan 03:00"]),  # both, since one begins with a star
        ("0 3 30 feb mon", ["Mon 02 Feb 03:00"]),
        ("0 3 29 2 *", ["Tue 29 Feb 03:00"]),
        ("*/45\t0,9-13/4  * * *", ["Thu 01 Jan 00:45", "Thu 01 Jan 09:00", "Thu 01 Jan 09:45", "Thu 01 Jan 13:00"]),
        ("05 08 1 */5 *", ["Thu 01 Jan 08:05", "Mon 01 Jun 08:05", "Sun 01 Nov 08:05"]),
        ("@weekly", ["Sun 04 Jan 00:00"]),
    ],
)
def test_a_line_means_what_it_means_to_cron(line, expected):
    assert runs(line, "2026-01-01", len(expected)) == expected


@pytest.mark.parametrize(
    ("line", "start", "expected"),
    [
        ("30 2 * * *", "2026-03-28 12:00", ["29 03:00 CEST", "30 02:30 CEST"]),
        ("15,45 2,3 * * *", "2026-03-29 00:00", ["29 03:00 CEST", "29 03:15 CEST"]),
        ("30 * * * *", "2026-03-29 01:00", ["29 01:30 CET", "29 03:30 CEST"]),
        ("30 2 * * *", "2026-10-24 12:00", ["25 02:30 CEST", "26 02:30 CET"]),
        ("30 * * * *", "2026-10-25 02:00", ["25 02:30 CEST", "25 02:30 CET", "25 03:30 CET"]),
    ],
)
def test_daylight_saving_neither_drops_nor_repeats_a_fixed_time(line, start, expected):
    assert runs(line, start, len(expected), "Europe/Berlin", "%d %H:%M %Z") == expected


def by_the_minute(line, zone, moments):
    """Wake each minute as cron does, and keep the latest reading that fixed times have been run for."""
    latest = datetime.fromtimestamp(moments[0], zone).replace(tzinfo=None)
    for moment in moments[1:]:
        reading = datetime.fromtimestamp(moment, zone).replace(tzinfo=None)
        unseen = [latest + timedelta(minutes=n + 1) for n in range((reading - latest) // timedelta(minutes=1))]
        latest = max(latest, reading)
        if any(
            each.minute in line.minutes and each.hour in line.hours
            for each in (unseen if line.is_fixed_time else [reading])
        ):
            yield moment


@settings(max_examples=60)
@given(
    st.sampled_from(["*", "*/20", "0", "30", "10,40", "0-59/7"]),
    st.sampled_from(["*", "*/2", "0", "1", "2", "3", "23", "0-3"]),
    st.sampled_from(
        [
            ("America/New_York", "2026-03-07"),
            ("America/New_York", "2026-10-31"),
            ("America/Santiago", "2026-04-04"),  # changes at midnight
            ("America/Santiago", "2026-09-05"),
            ("Australia/Lord_Howe", "2026-04-04"),  # changes by half an hour
            ("Australia/Lord_Howe", "2026-10-03"),
        ]
    ),
)
def test_around_a_clock_change_it_agrees_with_waking_each_minute(minute, hour, change):
    line, zone = parse_cron(f"{minute} {hour} * * *"), ZoneInfo(change[0])
    start = int(datetime.fromisoformat(f"{change[1]} 22:00").replace(tzinfo=zone).timestamp())
    moments = range(start, start + 7 * 3600, 60)
    assert len({datetime.fromtimestamp(moment, zone).utcoffset() for moment in moments}) == 2
    trigger, due = CronLineTrigger(line, zone), [start]
    while due[-1] <= moments[-1]:
        due.append(trigger.after(due[-1] + 0.5))
    assert due[1:-1] == list(by_the_minute(line, zone, moments))
