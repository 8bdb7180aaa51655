"""What each schedule last did, kept in a file so that a restart neither repeats a run nor loses one."""

import logging
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from hostd.runner.folder import write_whole

_log = logging.getLogger(__name__)


@dataclass
class LastRun:
    times: str  # the cron line and zone that `settled_at` speaks of
    settled_at: float  # every time up to here has been run, or passed over
    run_at: float | None = None
    job_id: str | None = None
    detail: str | None = None  # why the latest time gave no job


_BY_SCHEDULE = TypeAdapter(dict[str, LastRun])


def read_last_runs(path: Path) -> dict[str, LastRun]:
    try:
        return _BY_SCHEDULE.validate_json(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValidationError):
        _log.warning("cannot read %s, so schedules start afresh", path)
        return {}


def write_last_runs(path: Path, last_runs: dict[str, LastRun]) -> None:
    try:
        write_whole(path, _BY_SCHEDULE.dump_json(last_runs).decode(), survives_power_cut=True)
    except OSError as error:
        _log.warning("cannot write %s: %s; a restart may repeat a scheduled run", path, error.strerror)
