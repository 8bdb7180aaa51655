"""Running presets on their schedules. docs/presets.md states the rules for clock changes, downtime and overlaps."""

import asyncio
import logging
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from hostd import replies
from hostd.config.presets import ScheduleConfig
from hostd.core.jobs import Job
from hostd.core.units import format_duration
from hostd.errors import HostdError
from hostd.jobs.presets.last_runs import LastRun, read_last_runs, write_last_runs
from hostd.jobs.presets.trigger import CronLineTrigger

_log = logging.getLogger(__name__)

_CLOCK_CHECK_GAP_S = 5.0
_CLOCK_STEP_S = 1.0  # less than this is drift
_CORRECTION_S = 3 * 3600  # as for cron, a clock that goes back this far was simply wrong
_ON_TIME_S = 60.0


class Desk(Protocol):
    async def run(self, name: str, params: Mapping[str, Any]) -> Job: ...

    def is_unfinished(self, job_id: str) -> bool: ...


class Scheduler:
    def __init__(self, schedules: Mapping[str, ScheduleConfig], file: Path, desk: Desk) -> None:
        self._schedules = schedules
        self._file = file
        self._desk = desk
        self._triggers = {name: CronLineTrigger(each.cron, each.timezone) for name, each in schedules.items()}
        earlier = read_last_runs(file)
        self._last = {name: _carried_over(earlier.get(name), each) for name, each in schedules.items()}
        self._starting: dict[str, asyncio.Task[None]] = {}
        self._tasks = asyncio.TaskGroup()
        # This executor calls straight back, so a time is settled before anything else can look at it.
        self._timer = AsyncIOScheduler(timezone=UTC, executors={"default": DebugExecutor()})
        logging.getLogger("apscheduler").setLevel(logging.WARNING)

    async def run(self) -> None:
        write_last_runs(self._file, self._last)
        async with self._tasks:
            self._timer.start()
            try:
                await self._follow_the_clock()
            finally:
                self._timer.pause()
                self._timer.shutdown()

    def views(self) -> list[replies.Schedule]:
        armed = {each.id: each.next_run_time.timestamp() for each in self._timer.get_jobs()}
        return [
            replies.Schedule(
                name=name,
                preset=schedule.preset,
                cron=schedule.cron.text,
                next_run_at=armed.get(name) or self._next_due_at(name),
                last_run_at=self._last[name].run_at,
                last_job_id=self._last[name].job_id,
                detail=self._last[name].detail,
            )
            for name, schedule in self._schedules.items()
        ]

    async def _follow_the_clock(self) -> None:
        """APScheduler sleeps by a timer that does not notice when the clock is set, or the box is suspended."""
        while True:
            offset_s = time.time() - time.monotonic()
            for name, trigger in self._triggers.items():
                due = datetime.fromtimestamp(self._next_due_at(name), UTC)
                self._timer.add_job(
                    self._settle,
                    trigger,
                    [name],
                    id=name,
                    next_run_time=due,
                    misfire_grace_time=None,
                    replace_existing=True,
                )
            while abs(time.time() - time.monotonic() - offset_s) < _CLOCK_STEP_S:
                await asyncio.sleep(_CLOCK_CHECK_GAP_S)

    def _next_due_at(self, name: str) -> float:
        """This is in the past if a time went by unseen."""
        now, settled_at = time.time(), self._last[name].settled_at
        is_kept_from_repeating = self._schedules[name].cron.is_fixed_time and settled_at - now < _CORRECTION_S
        return self._triggers[name].after(settled_at if is_kept_from_repeating else min(settled_at, now))

    def _settle(self, name: str) -> None:
        """Deal with all the times that have come since the last call, by one run at most."""
        now, last, catch_up_s = time.time(), self._last[name], max(self._schedules[name].catch_up, _ON_TIME_S)
        last.settled_at = now
        if self._triggers[name].after(max(0, now - catch_up_s)) > now:
            late = format_duration(catch_up_s)
            self._note(
                name, f"missed a run by more than {late}, while hostd was down or the clock was set; see 'catch_up'"
            )
        elif name in self._starting:
            self._note(name, "skipped a run, because the last one was still being queued")
        elif last.job_id and self._desk.is_unfinished(last.job_id):
            self._note(name, f"skipped a run, because job {last.job_id} had not finished")
        else:
            self._note(name, None)  # first, so that a crash cannot run it twice
            self._starting[name] = self._tasks.create_task(self._start(name), name=f"schedule {name}")

    async def _start(self, name: str) -> None:
        schedule, last = self._schedules[name], self._last[name]
        try:
            job = await self._desk.run(schedule.preset, schedule.params)
        except HostdError as error:
            self._note(name, f"could not run: {error}")
        except asyncio.CancelledError:
            self._note(name, "missed a run, because hostd stopped just then")
            raise
        except Exception:
            _log.exception("schedule %s failed", name)
            self._note(name, "could not run: hostd hit a bug; its log has the details")
        else:
            last.run_at, last.job_id = job.rank.queued_at, job.id
            self._note(name, None)
        finally:
            del self._starting[name]

    def _note(self, name: str, detail: str | None) -> None:
        if detail and detail != self._last[name].detail:
            _log.warning("schedule %s %s", name, detail)
        self._last[name].detail = detail
        write_last_runs(self._file, self._last)


def _carried_over(earlier: LastRun | None, schedule: ScheduleConfig) -> LastRun:
    """A schedule that is new, or has new times, has missed nothing."""
    times = f"{schedule.cron.text} {schedule.timezone or ''}".strip()
    if earlier and earlier.times == times:
        return earlier
    return LastRun(times, time.time(), earlier.run_at, earlier.job_id) if earlier else LastRun(times, time.time())
