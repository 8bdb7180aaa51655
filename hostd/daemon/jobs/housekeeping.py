"""Keeping logs and history within their limits."""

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
from hostd.daemon.jobs.table import JobTable
from hostd.errors import HostdError
from hostd.machine.threads import in_daemon_thread
from hostd.runner import logs
from hostd.runner.folder import LAUNCH_FILE, JobFolder
from hostd.store.database import Store

_TRIM_GAP_S = 1.0
_PRUNE_GAP_S = 600.0
_LONGEST_ADVANCE_S = 6 * _PRUNE_GAP_S
_NOTE = "time of pruning"
_BYTES_PER_BLOCK = 512


class Housekeeping:
    def __init__(self, limits: LimitsConfig, state: StateDir, store: Store, jobs: JobTable) -> None:
        self._limits = limits
        self._state = state
        self._store = store
        self._jobs = jobs

    async def run(self) -> None:
        while True:
            with suppress(HostdError):  # status tells of a database that cannot be written
                await self._prune()
            prune_at = time.monotonic() + _PRUNE_GAP_S
            while time.monotonic() < prune_at:
                await asyncio.sleep(_TRIM_GAP_S)
                if written := self._jobs.take_written_logs():
                    await in_daemon_thread(partial(self._trim, written))

    async def _prune(self) -> None:
        before = self._trusted_time() - self._limits.history
        while pruned := self._store.prune_jobs(before, self._limits.history_jobs, spared=self._awaited()):
            await in_daemon_thread(partial(_remove, list(map(self._state.job, pruned))))
        for launched in await in_daemon_thread(lambda: list(self._state.jobs.glob(f"*/{LAUNCH_FILE}"))):
            if launched.parent.name not in self._jobs.unfinished and not self._store.trouble:
                with suppress(OSError):  # a daemon died between recording that job's end and tidying it
                    JobFolder(launched.parent).tidy()
        in_use = set(self._jobs.unfinished)
        await in_daemon_thread(lambda: self._bound_logs(in_use))

    def _trusted_time(self) -> float:
        """Follow a jump of the clock only slowly, or one that is a year ahead for a minute would erase all history."""
        trusted = min(time.time(), (self._store.note(_NOTE, float) or math.inf) + _LONGEST_ADVANCE_S)
        self._store.save_note(_NOTE, trusted, survives_power_cut=False)
        return trusted

    def _awaited(self) -> set[str]:
        return {parent for job in self._jobs.unfinished.values() for parent in job.after}

    def _trim(self, written: Collection[Path]) -> None:
        for log in written:
            logs.trim(log, self._limits.log)

    def _bound_logs(self, in_use: Collection[str]) -> None:
        """Remove the oldest logs, and keep their jobs' records."""
        self._trim(list(self._state.services.glob("*/log")))
        numbered = (each for each in self._state.jobs.glob("*/log") if each.parent.name.isdecimal())
        kept_bytes = 0
        for log in sorted(numbered, key=lambda each: -int(each.parent.name)):
            with suppress(OSError):
                kept_bytes += log.stat().st_blocks * _BYTES_PER_BLOCK
                if kept_bytes > self._limits.all_logs and log.parent.name not in in_use:
                    log.unlink()


def _remove(folders: Collection[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
