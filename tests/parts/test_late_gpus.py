"""How long a round waits for a GPU driver that has fallen silent."""

import asyncio
from math import inf

import pytest

from hostd.daemon.monitor.monitor import Survey, survey_past_late_gpus
from hostd.daemon.monitor.reading import Reading, Subjects
from hostd.machine.gpus.protocol import GpuReading
from hostd.machine.meminfo import read_meminfo
from tests.support.fake_clock import Clock, on_fake_clock


def reading(is_whole):
    return Reading(read_meminfo(), GpuReading(), is_whole=is_whole)


@pytest.mark.parametrize(
    ("was_whole", "answers_at", "urgent_at", "ends_at", "is_whole"),
    [
        pytest.param(True, 0, inf, 0, True, id="on time"),
        pytest.param(True, 0.5, inf, 0.5, True, id="late"),
        pytest.param(True, inf, inf, 2, False, id="hung"),
        pytest.param(False, inf, inf, 0, False, id="still hung"),
        pytest.param(True, inf, 0.3, 0.3, False, id="hung as a caller comes"),
    ],
)
@on_fake_clock
async def test_a_late_driver_is_waited_for_once_and_at_no_callers_cost(
    was_whole, answers_at, urgent_at, ends_at, is_whole
):
    clock = Clock()

    async def survey():
        await asyncio.sleep(0.01)
        return Survey(Subjects(), reading(clock.monotonic() >= answers_at))

    found = await survey_past_late_gpus(survey, reading(was_whole), lambda: clock.monotonic() >= urgent_at, clock)
    assert (clock.monotonic(), found.reading.is_whole) == (pytest.approx(ends_at, abs=0.05), is_whole)
