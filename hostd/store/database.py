"""Jobs and leases as JSON records, beside the few columns that are searched."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from hostd.core.jobs import Job, Outcome, State
from hostd.core.leases import Lease
from hostd.errors import HostdError
from hostd.store.migrations import migrate

_JOB = TypeAdapter(Job)
_LEASE = TypeAdapter(Lease)
_LARGEST_ID = 2**63 - 1
_JOBS_SEARCHED = 500

_Record = TypeVar("_Record")


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch(mode=0o600)
        try:
            self._database = sqlite3.connect(path, isolation_level=None)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA secure_delete = ON")  # a queued job's environment may hold secrets
            migrate(self._database)
        except sqlite3.Error as error:
            fix = "check that the disk has room; if the file is damaged, move it away to start with no history"
            raise HostdError(f"{path}: {error}; {fix}") from None

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self, *, survives_power_cut: bool) -> Iterator[None]:
        """Commit all or nothing. Any commit survives SIGKILL. Inside another transaction, this joins that one."""
        if self._database.in_transaction:
            yield
            return
        try:
            self._database.execute(f"PRAGMA synchronous = {'FULL' if survives_power_cut else 'NORMAL'}")
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.Error as error:
            raise HostdError(f"cannot write {self._path}: {error}; check that the disk has room") from error

    def add_job(self, build: Callable[[str], Job]) -> Job:
        """Store the job that `build` makes for the next id."""
        with self.transaction(survives_power_cut=True):
            job = build(str(self._database.execute("INSERT INTO jobs (state, record) VALUES ('', '')").lastrowid))
            self.save_job(job)
        return job

    def save_job(self, job: Job, *, survives_power_cut: bool = True) -> None:
        teaches = job.state is State.FINISHED and job.peak and job.peak.is_whole
        with self.transaction(survives_power_cut=survives_power_cut):
            self._database.execute(
                "UPDATE jobs SET state = ?, fingerprint = ?, record = ? WHERE id = ?",
                (job.state, job.work.fingerprint if teaches else None, _encode(job), int(job.id)),
            )

    def job(self, job_id: str) -> Job | None:
        return next(iter(self._jobs("id = ?", job_id)), None) if job_id.isascii() and job_id.isdecimal() else None

    def unfinished_jobs(self) -> list[Job]:
        return self._jobs("state IN (?, ?) ORDER BY id", State.QUEUED, State.RUNNING)

    def newest_jobs(self, limit: int, before: int | None = None, state: State | None = None) -> list[Job]:
        condition, values = ("state = ? AND ", [state]) if state else ("", [])
        return self._jobs(f"{condition}id < ? ORDER BY id DESC LIMIT ?", *values, before or _LARGEST_ID, limit)

    def jobs_to_learn_from(self, fingerprint: str, limit: int) -> list[Job]:
        """Return the latest successes, and every other run since the oldest of them.

        A run that failed may have died before it allocated, so it can raise an estimate but never be all of it.
        """
        successes = self._jobs(
            "fingerprint = ? AND json_extract(record, '$.outcome') = ? ORDER BY id DESC LIMIT ?",
            *(fingerprint, Outcome.SUCCEEDED, limit),
        )
        return self._jobs("fingerprint = ? AND id >= ?", fingerprint, int(successes[-1].id)) if successes else []

    def latest_successes(self, field: str, value: str, limit: int) -> list[Job]:
        """Search only the latest jobs, so that a long history costs no more than a short one."""
        recent = "id > (SELECT max(id) FROM jobs) - ? AND json_extract(record, '$.outcome') = ?"
        condition = f"{recent} AND json_extract(record, ?) = ? ORDER BY id DESC LIMIT ?"
        return self._jobs(condition, _JOBS_SEARCHED, Outcome.SUCCEEDED, f"$.{field}", value, limit)

    def skipped_after(self, job_id: str) -> list[Job]:
        waits_for_it = "EXISTS (SELECT 1 FROM json_each(record, '$.after') WHERE value = ?)"
        condition = f"id > ? AND json_extract(record, '$.outcome') = ? AND {waits_for_it} ORDER BY id"
        return self._jobs(condition, int(job_id), Outcome.SKIPPED, job_id)

    def save_lease(self, lease: Lease) -> None:
        with self.transaction(survives_power_cut=False):
            self._database.execute("INSERT OR REPLACE INTO leases VALUES (?, ?)", (lease.id, _encode(lease)))

    def delete_lease(self, lease_id: str) -> None:
        with self.transaction(survives_power_cut=False):
            self._database.execute("DELETE FROM leases WHERE id = ?", (lease_id,))

    def leases(self) -> list[Lease]:
        rows = self._database.execute("SELECT record FROM leases")
        return [_LEASE.validate_python(json.loads(record)) for [record] in rows]

    def execute(self, statement: str, *values: object) -> list[Any]:
        """For the tables that other modules keep. Write inside `transaction`."""
        return self._database.execute(statement, values).fetchall()

    def note(self, key: str, record_type: type[_Record]) -> _Record | None:
        """Return the small record that was saved under `key`."""
        row = self._database.execute("SELECT record FROM notes WHERE key = ?", (key,)).fetchone()
        return TypeAdapter(record_type).validate_python(json.loads(row[0])) if row else None

    def save_note(self, key: str, record: object) -> None:
        with self.transaction(survives_power_cut=True):
            self._database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, _encode(record)))

    def _jobs(self, condition: str, *values: object) -> list[Job]:
        rows = self._database.execute(f"SELECT record FROM jobs WHERE {condition}", values)
        return [_JOB.validate_python(json.loads(record)) for [record] in rows]


def _encode(record: object) -> str:
    return json.dumps(record, default=vars)  # unlike pydantic's JSON, this keeps file names that are not UTF-8
