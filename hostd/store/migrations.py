"""The schema, as the steps that build it. SQLite's `user_version` counts the steps taken.

A released step never changes. A field added to a stored record needs a default, or a step that fills it in.
"""

import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hostd.errors import HostdError


def _rewrite_records(database: sqlite3.Connection) -> None:
    """Schema 4 gives each kind of job its own `details`, and each service a phase in place of a goal and flags."""
    for table, condition, rewrite in (("jobs", "1", _job_with_details), ("notes", "key LIKE 'service %'", _with_phase)):
        for row_id, text in database.execute(f"SELECT rowid, record FROM {table} WHERE {condition}").fetchall():
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # a damaged one is reported when read
                rewrite(record := json.loads(text))
                database.execute(f"UPDATE {table} SET record = ? WHERE rowid = ?", (json.dumps(record), row_id))


def _job_with_details(job: dict[str, Any]) -> None:
    work = job["work"]
    work["details"] = work.pop("encode", None) or {}
    if hosted := work.pop("hosted", None):
        work["service"] = {"name": hosted["service"], "model_bytes": hosted["model_bytes"]}
        work["details"] = {"prompt_id": hosted["ticket"], "is_last_try": hosted["is_last_try"]}
    if job["state"] != "finished":
        job["reason"] = None


def _with_phase(service: dict[str, Any]) -> None:
    goal, rest = service.pop("goal"), service["rest"]
    before, during, after = {
        None: ("watched", "watched", "watched"),
        "lent": ("checking_loan", "lending", "lent"),
        "asleep": ("draining_to_sleep", "falling_asleep", "asleep"),
        "stopped": ("draining_to_stop", "stopping", "stopped"),
        "up": ("queued", "undoing", "returning"),
    }[goal]
    if rest is None or (goal == "stopped" and rest["by"] != "stop"):
        service["phase"] = before
    else:
        service["phase"] = after if rest.pop("is_released") else during


def indexed(field: str) -> str:
    """Return the expression by which a field of a job's record is indexed. A query must use the very same."""
    value = f"CASE WHEN json_valid(record) THEN json_extract(record, '$.{field}') END"
    return f"coalesce({value}, 9e999)" if field == "finished_at" else value  # an unfinished job ends after any time


_STEPS: tuple[str | Callable[[sqlite3.Connection], None], ...] = (
    """
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        state TEXT NOT NULL,
        fingerprint TEXT,  -- set once the job has a peak worth learning from
        record TEXT NOT NULL
    );
    CREATE INDEX jobs_by_state ON jobs (state, id);
    CREATE INDEX jobs_by_fingerprint ON jobs (fingerprint, id) WHERE fingerprint IS NOT NULL;
    CREATE TABLE leases (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    """,
    """
    CREATE TABLE notes (key TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE requests (service TEXT NOT NULL, at REAL NOT NULL, PRIMARY KEY (service, at)) WITHOUT ROWID;
    """,
    "CREATE TABLE memory_samples (at REAL PRIMARY KEY, record TEXT NOT NULL);",
    _rewrite_records,
    f"""
    CREATE INDEX IF NOT EXISTS jobs_by_name ON jobs ({indexed("name")});
    CREATE INDEX IF NOT EXISTS jobs_by_outcome ON jobs ({indexed("outcome")});
    CREATE INDEX IF NOT EXISTS jobs_by_end ON jobs ({indexed("finished_at")});
    """,
)


def migrate(database: sqlite3.Connection) -> None:
    [version] = database.execute("PRAGMA user_version").fetchone()
    if version > len(_STEPS):
        raise HostdError(
            f"the database has schema version {version}, and this hostd knows up to {len(_STEPS)}; "
            "install the newer hostd that wrote it"
        )
    for number, step in enumerate(_STEPS[version:], start=version + 1):
        with database:
            database.executescript(f"BEGIN; {'' if callable(step) else step} PRAGMA user_version = {number};")
            if callable(step):
                step(database)
