"""Keeping each log within `limits.log`, and all of them within `limits.all_logs`."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from hostd._paths import StateDir
from hostd.config.limits import LimitsConfig
from hostd.machine.mounts import mount_of
from hostd.runner import logs

_SHARE_BETWEEN_SWEEPS = 0.1  # of `limits.all_logs`


class LogLimits:
    """Follows a log for as long as anything has it open, since a job's background child may write long after the job.

    Its methods block. Call them in a thread, one at a time.
    """

    def __init__(self, limits: LimitsConfig, state: StateDir) -> None:
        self._limits = limits
        self._state = state
        # NFS refuses leases whether or not there is a writer. There, only the sweeps trim an ended job's log.
        self._sees_writers = mount_of(str(state.path.resolve())).medium != "network"
        self._open: set[Path] = set()
        self._unswept_bytes: dict[Path, int] = {}  # the logs that have closed since the last sweep

    @property
    def is_sweep_due(self) -> bool:
        return sum(self._unswept_bytes.values()) > self._limits.all_logs * _SHARE_BETWEEN_SWEEPS

    def trim(self, written: Collection[Path]) -> None:
        """Trim these jobs' logs, those that are still open, and the services'."""
        watched = {*written, *self._open}
        self._trim_jobs(watched)
        self._unswept_bytes |= {log: logs.disk_bytes(log) for log in watched - self._open}
        self._trim_services()

    def sweep(self, unfinished_ids: Collection[str]) -> None:
        """Trim every log, and remove the oldest jobs' logs that do not fit beside those in use."""
        numbered = [each for each in self._state.jobs.glob("*/log") if each.parent.name.isdecimal()]
        self._trim_jobs(numbered)
        self._unswept_bytes = {}
        # Removing an open log would free nothing, and would put it beyond trimming.
        in_use = self._open | {log for log in numbered if log.parent.name in unfinished_ids}
        kept_bytes = sum(map(logs.disk_bytes, (*in_use, *self._trim_services())))
        for log in sorted(set(numbered) - in_use, key=lambda each: -int(each.parent.name)):
            kept_bytes += logs.disk_bytes(log)
            if kept_bytes > self._limits.all_logs:
                with suppress(OSError):
                    log.unlink()

    def open_job_ids(self) -> set[str]:
        return {log.parent.name for log in self._open}

    def _trim_jobs(self, job_logs: Iterable[Path]) -> None:
        still_open = set()
        for log in job_logs:
            if self._sees_writers and logs.has_writer(log):  # asked first, so that its last bytes are trimmed too
                still_open.add(log)
            logs.trim(log, self._limits.log)
        self._open = still_open

    def _trim_services(self) -> list[Path]:
        service_logs = list(self._state.services.glob("*/log"))
        for log in service_logs:
            logs.trim(log, self._limits.log)
        return service_logs
