"""The scheduler, with the real APScheduler under a wall clock that the test sets, and then in a real daemon."""

import asyncio
import functools
import json
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from hostd.config.presets import ScheduleConfig
from hostd.errors import InvalidRequestError
from hostd.jobs.presets import scheduler
from tests.support.box import until, until_exists


def at(text):
    return datetime.fromisoformat(f"2026-06-{text}Z").timestamp()


class World:
    """A wall clock that keeps running from wherever it is set, and a desk that notes when it is asked for a job."""

    def __init__(self, file):
        self.file, self.offset_s, self.runs, self.unfinished, self.refusal = file, 0, [], set(), None

    def now(self):
        return time.time() + self.offset_s

    async def run(self, name, params):
        if self.refusal:
            raise InvalidRequestError(self.refusal)
        self.runs.append(f"{datetime.fromtimestamp(self.now(), UTC):%d %H:%M}")
        return SimpleNamespace(id=str(len(self.runs)), rank=SimpleNamespace(queued_at=self.now()))

    def is_unfinished(self, job_id):
        return job_id in self.unfinished

    @asynccontextmanager
    async def up(self, start, cron="0 3 * * *", **options):
        self.offset_s = at(start) - time.time()
        schedule = ScheduleConfig(preset="p", cron=cron, timezone="UTC", **options)
        self.scheduler = scheduler.Scheduler({"s": schedule}, self.file, self)
        task = asyncio.create_task(self.scheduler.run())
        await asyncio.sleep(0)
        yield
        assert not task.done()
        task.cancel()
        await asyncio.wait([task])

    def set_clock(self, to):
        self.offset_s = at(to) - time.time()

    async def awaits(self, next_run):
        """Wait until all that is due has been dealt with, and the next run is this one."""
        async with asyncio.timeout(10):
            while True:
                await asyncio.sleep(0.01)
                if self.view()["next_run_at"] == at(next_run) and len(asyncio.all_tasks()) == 2:
                    return

    def view(self):
        return self.scheduler.views()[0]


@pytest.fixture
def world(tmp_path, monkeypatch):
    world = World(tmp_path / "schedules.json")

    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(world.now(), tz)

    monkeypatch.setattr("apscheduler.schedulers.base.datetime", Clock)
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(time=world.now, monotonic=time.monotonic))
    monkeypatch.setattr(scheduler, "_CLOCK_CHECK_GAP_S", 0.002)
    return world


def in_a_loop(test):
    return functools.wraps(test)(lambda *args, **options: asyncio.run(test(*args, **options)))


@in_a_loop
async def test_it_runs_on_time_and_a_restart_does_not_repeat_it(world):
    async with world.up("01 02:59"):
        world.set_clock("01 02:59:59.7")
        await world.awaits("02 03:00")
    async with world.up("01 03:00:05"):
        await world.awaits("02 03:00")
        assert (world.runs, world.view()["last_job_id"], world.view()["detail"]) == (["01 03:00"], "1", None)


@pytest.mark.parametrize("by", ["downtime", "setting the clock"])
@pytest.mark.parametrize(
    ("options", "back_at", "next_run", "runs"),
    [
        ({}, "01 03:40", "02 03:00", ["01 03:40"]),
        ({}, "09 03:40", "10 03:00", ["09 03:40"]),
        ({}, "01 04:10", "02 03:00", []),
        ({"catch_up": "12h"}, "09 14:00", "10 03:00", ["09 14:00"]),
        ({"catch_up": 0}, "01 03:05", "02 03:00", []),
        ({"cron": "* * * * *"}, "30 12:00:01", "30 12:01", ["30 12:00"]),
    ],
)
@in_a_loop
async def test_missed_runs_become_one_if_it_is_not_too_late(world, by, options, back_at, next_run, runs):
    async with world.up("01 02:59", **options):
        await world.awaits("01 03:00")
        if by == "setting the clock":
            world.set_clock(back_at)
            await world.awaits(next_run)
    async with world.up(back_at, **options):
        await world.awaits(next_run)
        assert world.runs == runs
        assert ("missed a run" in str(world.view()["detail"])) == (not runs)


@pytest.mark.parametrize(
    ("cron", "usual_next_run", "set_to", "next_run"),
    [
        ("0 5 * * *", "02 05:00", "01 04:30", "02 05:00"),  # not again today
        ("0 5 * * *", "02 05:00", "01 01:00", "01 05:00"),  # a correction
        ("0 * * * *", "01 06:00", "01 03:30", "01 04:00"),
    ],
)
@in_a_loop
async def test_when_the_clock_is_set_back(world, cron, usual_next_run, set_to, next_run):
    async with world.up("01 04:59", cron):
        world.set_clock("01 05:00")
        await world.awaits(usual_next_run)
        world.set_clock(set_to)
        await asyncio.sleep(0.05)  # for the step to be noticed, where it should change nothing
        await world.awaits(next_run)
    assert world.runs == ["01 05:00"]


@in_a_loop
async def test_a_schedule_that_is_new_or_has_new_times_has_missed_nothing(world):
    async with world.up("01 03:10"):
        await world.awaits("02 03:00")
    async with world.up("01 03:30", "20 3 * * *"):
        await world.awaits("02 03:20")
        assert (world.runs, world.view()["detail"]) == ([], None)


@in_a_loop
async def test_a_run_that_cannot_start_says_why_and_the_next_is_tried(world):
    world.file.write_text("{")
    world.refusal = "a.mp4 exists"
    async with world.up("01 02:59"):
        world.set_clock("01 03:00")
        await world.awaits("02 03:00")
        assert world.view()["detail"] == "could not run: a.mp4 exists"
        world.refusal = None
        world.set_clock("02 03:00")
        await world.awaits("03 03:00")
        assert (world.runs, world.view()["detail"]) == (["02 03:00"], None)


def test_a_daemon_catches_up_and_skips_a_run_while_the_last_is_going(box):
    box.env["TZ"] = "XYZ-5:30"  # a line with no zone of its own is in the box's
    due_at = time.time() // 60 * 60 - 600
    local = time.gmtime(due_at + 5.5 * 3600)
    preset = {"kind": "command", "command": until_exists(box.folder / "go"), "memory": "16MiB"}
    box.start(presets={"p": preset}, schedules={"s": {"preset": "p", "cron": f"{local.tm_min} {local.tm_hour} * * *"}})

    def schedule():
        return box.client.presets()["schedules"][0]

    def pretend_it_was_down_at_the_time():
        box.daemon.terminate()
        assert box.daemon.wait() == 0
        file = box.state / "schedules.json"
        file.write_text(json.dumps({"s": json.loads(file.read_text())["s"] | {"settled_at": due_at - 1}}))
        box.restart()

    assert (schedule()["next_run_at"], box.jobs()) == (due_at + 86400, [])
    pretend_it_was_down_at_the_time()
    assert box.job_in("running")["name"] == "p"

    pretend_it_was_down_at_the_time()
    assert until(lambda: schedule()["detail"]) == "skipped a run, because job 1 had not finished"
    assert "skipped a run" in box.cli("schedules", env=box.env | {"COLUMNS": "200"}).stdout

    (box.folder / "go").touch()
    box.job_in("finished")
    pretend_it_was_down_at_the_time()
    box.job_in("finished", "2")
    assert (schedule()["last_job_id"], schedule()["detail"]) == ("2", None)
