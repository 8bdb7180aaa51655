"""How long a round waits for a GPU driver that has fallen silent."""

import asyncio
from math import inf

import pytest

from hostd.daemon.monitor.late_gpus import LateGpus, Survey
from hostd.daemon.monitor.reading import Reading, Subjects
from hostd.machine.gpus.protocol import GpuReading
from hostd.machine.meminfo import read_meminfo
from tests.support.fake_clock import Clock, on_fake_clock

now = Clock().monotonic


def silent_until(answers_at):
    async def survey():
        await asyncio.sleep(0.01)
        return Survey(Subjects(), Reading(read_meminfo(), GpuReading(), is_whole=now() >= answers_at))

    return survey


@pytest.mark.parametrize(
    ("answers_at", "urgent_until", "rounds"),
    [
        pytest.param(0, 0, [(0, True)], id="on time"),
        pytest.param(0.5, 0, [(0.5, True)], id="late"),
        pytest.param(inf, 0, [(2, False), (2, False)], id="hung"),
        pytest.param(0.5, 0.025, [(0, False), (0.5, True)], id="late as a caller comes"),
    ],
)
@on_fake_clock
async def test_a_silence_is_waited_out_once_and_at_no_callers_cost(answers_at, urgent_until, rounds):
    late_gpus = LateGpus(lambda: now() < urgent_until, Clock())
    await late_gpus.wait_out(silent_until(0))
    for ends_at, is_whole in rounds:
        found = await late_gpus.wait_out(silent_until(answers_at))
        assert (now(), found.reading.is_whole) == (pytest.approx(ends_at, abs=0.1), is_whole)


@on_fake_clock
async def test_a_caller_that_comes_during_the_wait_ends_it():
    late_gpus = LateGpus(lambda: now() >= 0.3, Clock())
    await late_gpus.wait_out(silent_until(0))
    await late_gpus.wait_out(silent_until(inf))
    assert now() == pytest.approx(0.3, abs=0.05)


@on_fake_clock
async def test_a_driver_that_has_never_given_its_figures_is_not_waited_for():
    await LateGpus(lambda: False, Clock()).wait_out(silent_until(inf))
    assert now() < 0.1
