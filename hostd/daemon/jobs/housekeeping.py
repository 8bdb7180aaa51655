"""Keeping logs and history within their limits, and erasing what ended jobs leave on disk."""

import asyncio
import math
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from hostd._paths import StateDir
from hostd.config.limits import LimitsConfig
from hostd.daemon.jobs.log_limits import LogLimits
from hostd.daemon.jobs.table import JobTable
from hostd.errors import HostdError
from hostd.machine.threads import in_daemon_thread
from hostd.runner.folder import LAUNCH_FILE, JobFolder
from hostd.store.database import Store

_TRIM_GAP_S = 1.0
_PRUNE_GAP_S = 600.0
_LONGEST_ADVANCE_S = 6 * _PRUNE_GAP_S
_NOTE = "time of pruning"


class Housekeeping:
    def __init__(self, limits: LimitsConfig, state: StateDir, store: Store, jobs: JobTable) -> None:
        self._limits = limits
        self._state = state
        self._store = store
        self._jobs = jobs
        self._logs = LogLimits(limits, state)

    async def run(self) -> None:
        while True:
            with suppress(HostdError):  # status tells of a database that cannot be written
                await self._prune()
            prune_at = time.monotonic() + _PRUNE_GAP_S
            while time.monotonic() < prune_at:
                await asyncio.sleep(_TRIM_GAP_S)
                self._store.erase_old_environments()  # here, so that a queue of short jobs shares the cost
                await in_daemon_thread(partial(self._logs.trim, self._jobs.take_written_logs()))
                if self._logs.is_sweep_due:
                    await self._sweep_logs()

    async def _sweep_logs(self) -> None:
        await in_daemon_thread(partial(self._logs.sweep, set(self._jobs.unfinished)))

    async def _prune(self) -> None:
        await self._sweep_logs()  # first, to learn which are open
        before = self._trusted_time() - self._limits.history
        while pruned := self._store.prune_jobs(before, self._limits.history_jobs, spared=self._spared()):
            await in_daemon_thread(partial(_remove, list(map(self._state.job, pruned))))
        for launched in await in_daemon_thread(lambda: list(self._state.jobs.glob(f"*/{LAUNCH_FILE}"))):
            if launched.parent.name not in self._jobs.unfinished and not self._store.trouble:
                with suppress(OSError):  # a daemon died between recording that job's end and tidying it
                    JobFolder(launched.parent).tidy()

    def _trusted_time(self) -> float:
        """Follow a jump of the clock only slowly, or one that is a year ahead for a minute would erase all history."""
        trusted = min(time.time(), (self._store.note(_NOTE, float) or math.inf) + _LONGEST_ADVANCE_S)
        self._store.save_note(_NOTE, trusted, survives_power_cut=False)
        return trusted

    def _spared(self) -> set[str]:
        awaited = {parent for job in self._jobs.unfinished.values() for parent in job.after}
        return awaited | self._logs.open_job_ids()


def _remove(folders: Collection[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
