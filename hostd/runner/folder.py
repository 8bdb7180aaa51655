"""A job's folder: the files through which the daemon and the wrapper talk.

Across an upgrade the two differ in version, so fields are only ever added, with defaults, and unknown ones are ignored.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin

from hostd.core.encodes import Attempt, Encode
from hostd.core.leases import ProcessId
from hostd.machine.shortages import raise_if_shortage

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
        except (OSError, ValueError, RecursionError) as error:
            raise_if_shortage(error)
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


def from_json(record_type: type[_Record], given: object) -> _Record:
    """Raises ValueError if it has the wrong shape."""
    if not isinstance(given, dict):
        raise ValueError(f"a {record_type.__name__} should be an object")
    known = {each.name: _typed(each.type, given[each.name]) for each in fields(record_type) if each.name in given}
    try:
        return record_type(**known)
    except TypeError as error:  # a field is missing
        raise ValueError(str(error)) from None


def _typed(wanted: Any, value: object) -> object:
    for option in get_args(wanted) if isinstance(wanted, UnionType) else [wanted]:
        kind, parts = get_origin(option) or option, get_args(option)
        if is_dataclass(kind) and isinstance(value, dict):
            return from_json(option, value)
        if kind is list and isinstance(value, list):
            return [_typed(parts[0], each) for each in value]
        if isinstance(value, int | float if kind is float else kind):
            return value
    raise ValueError(f"a {type(value).__name__} is not a {wanted}")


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
