"""A job's folder: the files through which the daemon and the wrapper talk."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hostd.core.jobs import Attempt
from hostd.core.leases import ProcessId


@dataclass(frozen=True)
class Launch:
    """The daemon's instructions, written when the job is admitted."""

    command: list[str]
    cwd: str | None = None
    environment: dict[str, str] | None = None  # None for the wrapper's own
    added_environment: dict[str, str] = field(default_factory=dict)
    readahead_files: list[str] = field(default_factory=list)
    readahead_keeps_free_bytes: int = 0
    stop_timeout_s: float = 10.0


@dataclass(frozen=True)
class Result:
    """The wrapper's report. A newer daemon reads an older wrapper's, so fields are only added, with defaults."""

    exit_code: int | None  # 128 + N after signal N, as in a shell; None if the command was never tried
    signal_number: int | None = None
    error: str | None = None
    was_cancelled: bool = False
    was_signalled: bool = False  # somebody sent the wrapper a signal while the command ran
    largest_rss_bytes: int = 0
    ended_at: float | None = None
    attempts: list[Attempt] = field(default_factory=list)


@dataclass(frozen=True)
class JobFolder:
    path: Path

    @property
    def log(self) -> Path:
        return self.path / "log"

    @property
    def container_id(self) -> Path:
        return self.path / "container-id"

    @property
    def _launch(self) -> Path:
        return self.path / "launch.json"

    def create(self) -> None:
        for folder in (self.path.parent, self.path):
            folder.mkdir(mode=0o700, exist_ok=True)

    def write_launch(self, launch: Launch) -> None:
        _write(self._launch, launch, survives_power_cut=False)

    def read_launch(self) -> Launch:
        return Launch(**json.loads(self._launch.read_bytes()))

    def write_result(self, wrapper: ProcessId, result: Result) -> None:
        _write(self._result(wrapper), result, survives_power_cut=True)

    def read_result(self, wrapper: ProcessId) -> Result | None:
        try:
            fields = json.loads(self._result(wrapper).read_bytes())
        except (OSError, ValueError):
            return None
        return Result(**fields | {"attempts": [Attempt(**each) for each in fields["attempts"]]})

    def tidy(self) -> None:
        """Remove all but the log. The launch file holds the job's environment."""
        for file in self.path.glob("*"):
            if file != self.log:
                file.unlink()
        with suppress(OSError):
            self.path.rmdir()

    def _result(self, wrapper: ProcessId) -> Path:
        # Named by its writer, so that a wrapper that was never told to start cannot speak for its successor.
        return self.path / f"result-{wrapper.pid}-{wrapper.start_ticks}.json"


def _write(path: Path, record: Any, *, survives_power_cut: bool) -> None:
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(record, default=vars))
    if survives_power_cut:
        _sync(draft)
    draft.replace(path)
    if survives_power_cut:
        _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
