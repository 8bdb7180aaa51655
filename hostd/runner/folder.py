"""A job's folder: the files through which the daemon and the wrapper talk.

Across an upgrade the two differ in version, so fields are only ever added, with defaults, and unknown ones are ignored.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hostd.core.encodes import Attempt, Encode
from hostd.core.leases import ProcessId

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

LAUNCH_FILE = "launch.json"
ARGUMENTS_FILE = "arguments.json"  # a stream's real arguments, keys and all, which its record does not hold


@dataclass(frozen=True)
class Launch:
    """The daemon's instructions, written when the job is admitted."""

    command: list[str]
    cwd: str | None = None
    environment: dict[str, str] | None = None  # None for the wrapper's own
    added_environment: dict[str, str] = field(default_factory=dict)
    stop_timeout_s: float = 10.0
    niceness: int = 0
    lingers: bool = False  # if the command succeeds, the wrapper stays for what it left in the background
    encode: Encode | None = None
    attempts: list[Attempt] = field(default_factory=list)  # those made so far


@dataclass(frozen=True)
class Result:
    """The wrapper's report."""

    exit_code: int | None  # 128 + N after signal N, as in a shell; None if the command was never tried
    signal_number: int | None = None
    error: str | None = None
    was_cancelled: bool = False
    was_signalled: bool = False  # somebody sent the wrapper a signal while the command ran
    left_processes: bool = False  # some were still running in the background when the command exited
    largest_rss_bytes: int = 0
    ended_at: float | None = None
    attempts: list[Attempt] = field(default_factory=list)


_Record = TypeVar("_Record", bound="DataclassInstance")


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
    def mark(self) -> str:
        """A variable or a label, by which to know what its command has started inside a container."""
        return f"HOSTD_STARTED_BY={self.path}/"

    @property
    def _launch(self) -> Path:
        return self.path / LAUNCH_FILE

    def create(self) -> None:
        for folder in (self.path.parent, self.path):
            folder.mkdir(mode=0o700, exist_ok=True)

    def write_launch(self, launch: Launch) -> None:
        write_whole(self._launch, as_json(launch), survives_power_cut=False)

    def read_launch(self) -> Launch:
        return from_json(Launch, json.loads(self._launch.read_bytes()))

    def write_result(self, wrapper: ProcessId, result: Result) -> None:
        try:
            write_whole(self._result(wrapper), as_json(result), survives_power_cut=True)
        except OSError:
            self._launch.unlink(missing_ok=True)  # on a full disk, this makes just enough room
            write_whole(self._result(wrapper), as_json(result), survives_power_cut=True)

    def read_result(self, wrapper: ProcessId) -> Result | None:
        try:
            return from_json(Result, json.loads(self._result(wrapper).read_bytes()))
        except (OSError, ValueError):
            return None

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


def as_json(record: object) -> str:
    return json.dumps(record, default=vars)


def from_json(record_type: type[_Record], given: dict[str, Any]) -> _Record:
    known = {each.name: given[each.name] for each in fields(record_type) if each.name in given}
    if known.get("encode"):
        known["encode"] = from_json(Encode, known["encode"])
    if known.get("attempts"):
        known["attempts"] = [from_json(Attempt, each) for each in known["attempts"]]
    return record_type(**known)


def write_whole(path: Path, text: str, *, survives_power_cut: bool) -> None:
    """Write a private file that no reader sees half of."""
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_text(text, encoding="utf-8")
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
