"""Jobs and leases as JSON records, beside the few columns that are searched."""

import json
import secrets
from collections.abc import Callable, Collection
from typing import TypeVar

from pydantic import TypeAdapter

from hostd.core.jobs import Job, Outcome, State
from hostd.core.leases import Lease
from hostd.store.connection import SAVE_NOTE, Connection
from hostd.store.job_search import JobSearch

_JOB = TypeAdapter(Job)
_LEASE = TypeAdapter(Lease)
_JOBS_SEARCHED = 500

_Record = TypeVar("_Record")


class Store(Connection):
    _wal_has_ended_jobs = True  # the last daemon may have been killed before it could erase them

    def add_job(self, build: Callable[[str], Job]) -> Job:
        """Store the job that `build` makes for the next id."""
        with self.transaction(survives_power_cut=True):
            self.execute("INSERT INTO jobs (state, record) VALUES ('', '')")
            job = build(str(self.execute("SELECT last_insert_rowid()")[0][0]))
            self.save_job(job)
        return job

    def number_jobs_after(self, job_id: int) -> None:
        """For a new database beside an old one's logs."""
        self.put("numbering", "INSERT INTO sqlite_sequence VALUES ('jobs', ?)", job_id, survives_power_cut=True)

    @property
    def has_numbered_jobs(self) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_sequence WHERE name = 'jobs'"))

    def save_job(self, job: Job, *, survives_power_cut: bool = True) -> None:
        teaches = job.state is State.FINISHED and job.peak and job.peak.is_whole
        self.put(
            ("job", int(job.id)),
            "UPDATE jobs SET record = ?, state = ?, fingerprint = ? WHERE id = ?",
            *(_encode(job), job.state, job.work.fingerprint if teaches else None, int(job.id)),
            survives_power_cut=survives_power_cut,
        )
        self._wal_has_ended_jobs |= job.state is State.FINISHED

    def erase_old_environments(self) -> None:
        """Erase the earlier records of jobs that have ended. Call it again soon, since it may have to wait."""
        if self._wal_has_ended_jobs and self.empty_wal():
            self._wal_has_ended_jobs = False

    def prune_jobs(self, finished_before: float, most: int, spared: Collection[str]) -> list[str]:
        """Delete some of the finished jobs that are too old or too many, and return their ids."""
        [[newest_id]] = self.execute("SELECT coalesce(max(id), 0) FROM jobs")
        oldest = "SELECT id, json_extract(record, '$.finished_at') FROM jobs WHERE state = ? ORDER BY id LIMIT ?"
        pruned = [
            str(job_id)
            for job_id, finished_at in self.execute(oldest, State.FINISHED, _JOBS_SEARCHED + len(spared))
            if ((finished_at or 0) < finished_before or job_id <= newest_id - most) and str(job_id) not in spared
        ]
        if pruned:
            with self.transaction(survives_power_cut=False):
                self.execute("DELETE FROM jobs WHERE id IN (SELECT value FROM json_each(?))", json.dumps(pruned))
        return pruned

    def job(self, job_id: str) -> Job | None:
        return next(iter(self._jobs("id = ?", job_id)), None) if job_id.isascii() and job_id.isdecimal() else None

    def unfinished_jobs(self) -> list[Job]:
        return self._jobs("state IN (?, ?) ORDER BY id", State.QUEUED, State.RUNNING)

    def newest_jobs(self, limit: int, before: int | None = None, search: JobSearch | None = None) -> list[Job]:
        condition, values = (search or JobSearch()).condition(limit, before)
        return self._jobs(condition, *values)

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

    def latest_measured(self, likeness: str, limit: int) -> list[Job]:
        """Like `latest_successes`, for the jobs that ended in any way with a peak worth learning from."""
        recent = "id > (SELECT max(id) FROM jobs) - ? AND +fingerprint IS NOT NULL"
        condition = f"{recent} AND json_extract(record, '$.work.likeness') = ? ORDER BY id DESC LIMIT ?"
        return self._jobs(condition, _JOBS_SEARCHED, likeness, limit)

    def skipped_after(self, job_id: str) -> list[Job]:
        waits_for_it = "EXISTS (SELECT 1 FROM json_each(record, '$.after') WHERE value = ?)"
        condition = f"id > ? AND json_extract(record, '$.outcome') = ? AND {waits_for_it} ORDER BY id"
        return self._jobs(condition, int(job_id), Outcome.SKIPPED, job_id)

    def save_lease(self, lease: Lease) -> None:
        statement = "INSERT OR REPLACE INTO leases VALUES (?, ?)"
        self.put(("lease", lease.id), statement, lease.id, _encode(lease), survives_power_cut=False)

    def delete_lease(self, lease_id: str) -> None:
        self.put(("lease", lease_id), "DELETE FROM leases WHERE id = ?", lease_id, survives_power_cut=False)

    def leases(self) -> list[Lease]:
        return [self._decode(_LEASE, record) for [record] in self.execute("SELECT record FROM leases")]

    def box_id(self) -> str:
        """Return what tells this box from others, whatever its address and name become."""
        known = self.note("box id", str)
        if known is None:
            self.save_note("box id", known := secrets.token_hex(16))
        return known

    def note(self, key: str, record_type: type[_Record]) -> _Record | None:
        """Return the small record that was saved under `key`."""
        rows = self.execute("SELECT record FROM notes WHERE key = ?", key)
        return self._decode(TypeAdapter(record_type), rows[0][0]) if rows else None

    def notes(self, prefix: str, record_type: type[_Record]) -> dict[str, _Record]:
        """Return those whose keys begin with `prefix`, by the rest of the key."""
        rows = self.execute("SELECT key, record FROM notes WHERE instr(key, ?) = 1", prefix)
        return {key.removeprefix(prefix): self._decode(TypeAdapter(record_type), record) for key, record in rows}

    def save_note(self, key: str, record: object, *, survives_power_cut: bool = True) -> None:
        self.put(("note", key), SAVE_NOTE, key, _encode(record), survives_power_cut=survives_power_cut)

    def _jobs(self, condition: str, *values: object) -> list[Job]:
        rows = self.execute(f"SELECT id, record FROM jobs WHERE {condition}", *values)
        return [self._decode(_JOB, (self.unwritten(("job", job_id)) or [record])[0]) for job_id, record in rows]

    def _decode(self, adapter: TypeAdapter[_Record], record: object) -> _Record:
        try:
            return adapter.validate_python(json.loads(str(record)))
        except ValueError:  # its text is left out, since it may hold a job's environment
            raise self.failure(ValueError("a record cannot be read")) from None


def _encode(record: object) -> str:
    return json.dumps(record, default=vars)  # unlike pydantic's JSON, this keeps file names that are not UTF-8
