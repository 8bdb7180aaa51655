"""The black box's pace, file and verdict."""

from dataclasses import replace
from random import Random
from unittest.mock import Mock

import pytest

from hostd.core.units import GIB, MIB
from hostd.daemon.black_box.freezes import freeze_in, warning_about
from hostd.daemon.black_box.pace import Pace
from hostd.daemon.black_box.recorder import Recorder
from hostd.daemon.black_box.tape import Frame, Holding, Recording, Tape
from hostd.daemon.events import Events

HOUR_S = 3600


def writes(available_gib, duration_s):
    """Return the times of the writes, on a GB10 whose available memory is this function of time."""
    pace, now, times = Pace(8 * GIB, 250 * MIB), 0.0, []
    while now < duration_s:
        times += [now] * pace.is_due(now, round(available_gib(now) * GIB))
        now += 0.25 if pace.is_tight else 1
    return times


def recording(*sizes_gib, number=1):
    """Each argument is a time, and then what a server and a job held."""
    frames = [
        Frame(at, at, GIB, GIB, True, [Holding("service", "chat", None, chat * GIB), Holding("job", "x", "7", x * GIB)])
        for at, chat, x in sizes_gib
    ]
    return Recording(number, "an earlier boot", 120 * GIB, frames)


def test_a_runaway_is_recorded_from_its_first_second_and_at_every_look():
    times = writes(lambda now: max(0, 110 - 16 * max(0, now - 100)), 107)
    assert times == [0, *(101 + each / 4 for each in range(24))]


@pytest.mark.parametrize(
    ("available_gib", "most"),
    [(lambda _: 100, 12), (lambda _: 3, 121), (lambda now: 7 - now % 61 / 10, 600)],
    ids=["calm", "full", "restless"],
)
def test_an_hours_writes_are_bounded(available_gib, most):
    assert 12 <= len(writes(available_gib, HOUR_S)) <= most


def test_a_full_box_that_breathes_saves_its_writes_for_a_runaway():
    random = Random(1)
    times = writes(lambda now: 6 + random.random() - 2 * max(0, now - HOUR_S), HOUR_S + 3)
    assert len([each for each in times if each > HOUR_S]) >= 6


def test_a_torn_write_leaves_the_recording_before_it(tmp_path):
    tape, first, second = Tape(tmp_path / "tape"), recording((0, 1, 1)), recording((0, 1, 1), (1, 1, 2), number=2)
    tape.write(first)
    before = tape.path.read_bytes()
    tape.write(second)
    after = tape.path.read_bytes()
    changed = [index for index in range(len(after)) if before[index] != after[index]]
    assert tape.read() == second
    for index in changed:
        tape.path.write_bytes(after[:index] + before[index:])
        assert tape.read() == first


def test_the_file_never_grows_and_keeps_the_latest_frames(tmp_path):
    tape, random = Tape(tmp_path / "tape"), Random(1)
    long = recording(*((at, random.getrandbits(2000), 1) for at in range(150)))
    tape.write(long)
    assert (tape.path.stat().st_size, tape.read().frames[-1]) == (64 * 1024, long.frames[-1])


def test_the_latest_growth_is_blamed_and_the_warning_ends_after_a_day():
    freeze = freeze_in(recording((0, 0, 2), (100, 85, 2), (200, 85, 2), (205, 85, 25)), "this boot", now=1000)
    assert warning_about(freeze, 2000).endswith("1.0 GiB available; job 7 (x) had grown by 23.0 GiB in 5s, to 25.0 GiB")
    assert warning_about(freeze, 1000 + 25 * HOUR_S) is None
    steady = freeze_in(recording((0, 85, 2), (200, 85, 2)), "this boot", now=1000)
    assert "nothing had been growing, the service chat held 85.0 GiB" in warning_about(steady, 2000)
    assert freeze_in(replace(recording((0, 1, 1)), is_closed=True), "this boot", now=1000) is None


def test_a_freeze_is_published_once(tmp_path, store):
    tape, events, heard = Tape(tmp_path / "tape"), Events(), []
    tape.write(recording((0, 1, 1)))
    events.freeze.subscribe(heard.append)
    for _ in range(2):
        recorder = Recorder(tape, store, None, None, None, events, Mock(time=lambda: 5.0))
        recorder.begin()
    assert heard == [recorder.last_freeze]
