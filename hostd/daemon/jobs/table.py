"""The record of jobs: unfinished ones in memory, all of them in the store, and an event for each change."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hostd._paths import StateDir
from hostd.api import views
from hostd.core.claims import HOST, card_pool
from hostd.core.jobs import Ending, Expected, Job, Outcome, Peak, State, Step, Work
from hostd.core.leases import Lease
from hostd.core.ledger import Ledger
from hostd.core.loads import LoadRecord
from hostd.core.reasons import Reason
from hostd.daemon.events import Events
from hostd.daemon.leases.table import LeaseBook
from hostd.errors import NotFoundError
from hostd.runner.folder import JobFolder, write_whole
from hostd.store.database import Store

_log = logging.getLogger(__name__)


class JobBook:
    def __init__(self, state: StateDir, store: Store, leases: LeaseBook, events: Events) -> None:
        self._state = state
        self._store = store
        self._leases = leases
        self._events = events
        self._just_ended: list[Job] = []
        self._untidied: list[Job] = []
        if not store.has_numbered_jobs:
            store.number_jobs_after(
                max((int(each.name) for each in state.jobs.glob("*") if each.name.isdecimal()), default=0)
            )
        self.unfinished = {job.id: job for job in store.unfinished_jobs()}

    @property
    def trouble(self) -> str | None:
        return self._store.trouble

    @property
    def is_any_running(self) -> bool:
        return any(lease.job_id for lease in self._leases.leases.values())

    def catch_up(self) -> None:
        """Write what the disk has refused. Until then, a wrapper's result is the only record there of a job's end."""
        self._store.catch_up()
        while self._untidied and not self._store.trouble:
            if (job := self._untidied.pop()).id not in self.unfinished:
                with suppress(OSError):
                    self.folder(job).tidy()

    def outcome_of(self, job_id: str) -> Outcome | None:
        """A job that was there to be followed, and has been pruned, is long done."""
        try:
            return self.get(job_id).outcome
        except NotFoundError:
            return Outcome.SUCCEEDED

    def take_written_logs(self) -> list[Path]:
        """Return the logs that may have grown since the last call."""
        ended, self._just_ended = self._just_ended, []
        running = (self.unfinished.get(lease.job_id or "") for lease in self._leases.leases.values())
        return [self.folder(job).log for job in (*ended, *running) if job and not job.is_attached]

    def get(self, job_id: str) -> Job:
        job = self.unfinished.get(job_id) or self._store.job(job_id)
        if job is None:
            raise NotFoundError(f"there is no job {job_id!r}; 'hostd jobs' lists them")
        return job

    def newest(self, limit: int, before: int | None, state: State | None) -> list[Job]:
        return [self.unfinished.get(job.id, job) for job in self._store.newest_jobs(limit, before, state)]

    def folder(self, job: Job) -> JobFolder:
        return JobFolder(self._state.job(job.id))

    def skipped_after(self, job: Job) -> list[Job]:
        return self._store.skipped_after(job.id)

    def add(self, jobs: Sequence[Job], *, last_waits_for_the_rest: bool = False) -> None:
        """Give each its id, and record all of them or none."""
        with self._store.transaction(survives_power_cut=True):
            for job in jobs:
                if last_waits_for_the_rest and job is jobs[-1]:
                    job.after += [each.id for each in jobs[:-1]]
                self._store.add_job(partial(self._with_id, job))
        for job in jobs:
            if job.state is not State.FINISHED:
                self.unfinished[job.id] = job
            self._announce(job)

    def reopen(self, job: Job) -> None:
        """Put a new job in the place of a finished one. Its log goes on from the old one's."""
        with self._store.transaction(survives_power_cut=True):
            self._store.save_job(self._with_id(job, job.id))
        self.unfinished[job.id] = job
        self._announce(job)

    def replace_work(self, job: Job, work: Work) -> None:
        with self._store.transaction(survives_power_cut=True):
            replaced = self._with_id(replace(job, work=work), job.id)
            self._store.save_job(replaced)
        job.work = replaced.work
        self._announce(job)

    def _with_id(self, job: Job, job_id: str) -> Job:
        job.id = job_id
        for name, text in job.work.files.items():
            self.folder(job).create()
            write_whole(self.folder(job).path / name, text, survives_power_cut=True)
        job.work = replace(job.work, files={})
        return job

    def save(self, job: Job) -> None:
        self._store.save_job(job)
        self._announce(job)

    def explain_wait(self, job: Job, reason: Reason) -> None:
        earlier, job.reason = job.reason, reason.describe()
        if earlier is None or earlier["message"] != job.reason["message"]:
            self._announce(job)

    def note_expected(self, job: Job, expected: Expected | None) -> None:
        """Times shift with every plan, so only a deadline's fate is worth an event."""
        earlier, job.expected = job.expected or Expected(), expected
        if expected and expected.misses_deadline != earlier.misses_deadline:
            self._announce(job)

    def note_progress(self, job: Job, progress: float | None, is_on_air: bool) -> None:
        if job.state is State.RUNNING and (progress, is_on_air) != (job.progress, job.is_on_air):
            job.progress, job.is_on_air = progress, is_on_air
            self._announce(job)

    def note_load(self, job: Job, record: LoadRecord) -> None:
        job.load = record
        if job.work.readahead.only_warms and record.size_bytes:
            job.progress = record.loaded_bytes / record.size_bytes
        (self.save if record.state == "done" else self._announce)(job)

    def report(self, job: Job, trouble: str) -> None:
        if trouble != job.detail:
            _log.warning("job %s: %s", job.id, trouble)
            job.detail = trouble
            self._announce(job)

    def start(self, job: Job, lease: Lease) -> None:
        """Raises, and changes nothing, if the start cannot be recorded."""
        started = replace(job, lease_id=lease.id, wrapper=lease.process, started_at=job.started_at or lease.granted_at)
        started.advance(Step.ADMIT)
        with self._store.transaction(survives_power_cut=True):
            self._store.save_lease(lease)
            self._store.save_job(started)
        vars(job).update(vars(started))
        self._leases.note_saved(lease)
        self._announce(job)
        _log.info("job %s (%s) started", job.id, job.name)

    def requeue(self, job: Job) -> None:
        job.advance(Step.REQUEUE)
        job.peak = None
        self._save_without_lease(job)

    def finish(self, job: Job, ending: Ending, *, at: float | None = None, reason: Reason | None = None) -> None:
        job.advance(Step.END)
        job.outcome, job.exit_code, job.detail = ending.outcome, ending.exit_code, ending.detail
        job.finished_at, job.reason = at or time.time(), reason.describe() if reason else None
        job.work, job.outputs, job.expected = replace(job.work, environment=None), ending.outputs, None
        self._save_without_lease(job)
        del self.unfinished[job.id]
        self._just_ended.append(job)
        self._untidied.append(job)
        self.catch_up()
        view = views.job(job)
        said = [view["outcome"], view["encoder"], view["detail"]]
        _log.info("job %s (%s) %s", job.id, job.name, "; ".join(filter(None, said)))

    def note_use(self, ledger: Ledger, *, is_gpu_hidden: bool) -> None:
        """Raise each running job's peak to what it uses now."""
        for lease in ledger.leases.values():
            if job := self.unfinished.get(lease.job_id or ""):
                used = ledger.used_by(lease)
                card_bytes = 0 if lease.grant.card is None else used[card_pool(lease.grant.card)]
                is_unseen = lease.service is not None and lease.id not in ledger.used
                is_whole = not (is_unseen or (is_gpu_hidden and job.work.claim.uses_gpu))
                if job.raise_peak(Peak(used[HOST], card_bytes, is_whole)):
                    self._store.save_job(job, survives_power_cut=False)

    def _save_without_lease(self, job: Job) -> None:
        lease_id, job.lease_id = job.lease_id, None
        with self._store.together(survives_power_cut=True):
            self._leases.close(lease_id or "")
            self._store.save_job(job)
        self._announce(job)

    def _announce(self, job: Job) -> None:
        self._events.publish("job", views.job(job))
