"""The record of jobs: unfinished ones in memory, all of them in the store, and an event for each change."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hostd._paths import StateDir
from hostd.core.claims import HOST, card_pool
from hostd.core.clock import Clock
from hostd.core.jobs import EarlierAttempt, Ending, Job, Outcome, Peak, State, Step, Stopping, Work
from hostd.core.leases import Lease
from hostd.core.ledger import Ledger
from hostd.core.loads import LoadRecord
from hostd.daemon.events import Events
from hostd.daemon.jobs.summaries import detail_of, encoder_of
from hostd.daemon.leases.table import LeaseTable
from hostd.errors import NotFoundError
from hostd.runner.folder import JobFolder, write_whole
from hostd.store.database import Store
from hostd.store.job_search import JobSearch

_log = logging.getLogger(__name__)


class JobTable:
    """The only writer of jobs. Its commands take an id, so that nobody can write back a job that is out of date."""

    def __init__(self, state: StateDir, store: Store, leases: LeaseTable, events: Events, clock: Clock) -> None:
        self._state = state
        self._store = store
        self._leases = leases
        self._events = events
        self._clock = clock
        self._just_ended: list[Job] = []
        self._untidied: list[str] = []
        if not store.has_numbered_jobs:
            numbers = (int(each.name) for each in state.jobs.glob("*") if each.name.isdecimal())
            store.number_jobs_after(max(numbers, default=0))
        self._unfinished = {job.id: job for job in store.unfinished_jobs()}

    @property
    def unfinished(self) -> Mapping[str, Job]:
        return self._unfinished

    @property
    def running(self) -> list[Job]:
        return [self._unfinished[each.job_id] for each in self._leases.open.values() if each.job_id in self._unfinished]

    @property
    def overdue(self) -> list[Job]:
        """Those that have run for their timeout, and have yet to be cancelled."""
        now = self._clock.time()
        return [
            job
            for job in self.running
            if job.attempt_timeout_s is not None
            and now >= (job.started_at or now) + job.attempt_timeout_s
            and not job.is_cancelling
        ]

    @property
    def trouble(self) -> str | None:
        return self._store.trouble

    def get(self, job_id: str) -> Job:
        job = self._unfinished.get(job_id) or self._store.job(job_id)
        if job is None:
            raise NotFoundError(f"there is no job {job_id!r}; 'hostd jobs' lists them")
        return job

    def newest(self, limit: int, before: int | None, search: JobSearch) -> list[Job]:
        return [self._unfinished.get(job.id, job) for job in self._store.newest_jobs(limit, before, search)]

    def outcome_of(self, job_id: str) -> Outcome | None:
        """A job that was there to be followed, and has been pruned, is long done."""
        try:
            return self.get(job_id).outcome
        except NotFoundError:
            return Outcome.SUCCEEDED

    def skipped_after(self, job_id: str) -> list[Job]:
        return self._store.skipped_after(job_id)

    def folder(self, job_id: str) -> JobFolder:
        return JobFolder(self._state.job(job_id))

    def take_written_logs(self) -> list[Path]:
        """Return the logs that may have grown since the last call."""
        ended, self._just_ended = self._just_ended, []
        return [self.folder(job.id).log for job in (*ended, *self.running) if not job.is_attached]

    def add(self, drafts: Sequence[Job], *, last_waits_for_the_rest: bool = False) -> list[Job]:
        """Give each its id, and record all of them or none."""
        jobs: list[Job] = []
        with self._store.transaction(survives_power_cut=True):
            for draft in drafts:
                units = [each.id for each in jobs] if last_waits_for_the_rest and draft is drafts[-1] else []
                jobs.append(self._store.add_job(partial(self._filed, replace(draft, after=draft.after + units))))
        for job in jobs:
            self._publish(job)
        return jobs

    def reopen(self, job: Job) -> None:
        """Put a new job in the place of the finished one with its id. Its log goes on from the old one's."""
        with self._store.transaction(survives_power_cut=True):
            job = self._filed(job, job.id)
            self._store.save_job(job)
        self._publish(job)

    def change(self, job_id: str, **changes: Any) -> None:
        """For a queued job. Raises, and changes nothing, if that cannot be recorded."""
        self.reopen(replace(self._unfinished[job_id], **changes))

    def start(self, job_id: str, lease: Lease) -> None:
        """Raises, and changes nothing, if the start cannot be recorded."""
        job = self._unfinished[job_id]
        started_at = job.started_at or lease.granted_at
        job = job.advanced(Step.ADMIT, lease_id=lease.id, wrapper=lease.process, started_at=started_at)
        self._leases.add_with(lease, partial(self._store.save_job, job))
        self._publish(job)
        _log.info("job %s (%s) started", job.id, job.name)

    def requeue(self, job_id: str, **changes: Any) -> None:
        self._save_without_lease(self._unfinished[job_id].advanced(Step.REQUEUE, peak=None, **changes))

    def requeue_interrupted(
        self, job_id: str, work: Work, why: str, exit_code: int | None, ended_at: float | None
    ) -> None:
        """It keeps its id, its rank and its peak, and those that wait for it go on waiting."""
        job = self._unfinished[job_id]
        started_at = job.started_at or self._clock.time()
        attempt = EarlierAttempt(None, exit_code, why, started_at, ended_at, job.work.claim, job.peak)
        job = replace(job, work=work, wrapper=None, started_at=None, stopping=None, load=None, detail=None)
        record = {"interruptions": job.interruptions + 1, "ran_s": job.ran_s + attempt.duration_s}
        self._save_without_lease(job.advanced(Step.REQUEUE, earlier_attempts=job.attempts_up_to(attempt), **record))
        _log.info("job %s (%s) is queued again: %s", job.id, job.name, why)

    def finish(self, job_id: str, ending: Ending, *, at: float | None = None, **changes: Any) -> None:
        job = self._unfinished[job_id].ended(ending, at or self._clock.time(), **changes)
        self._save_without_lease(job)
        self._just_ended.append(job)
        self._untidied.append(job_id)
        self.catch_up()
        _log.info(
            "job %s (%s) %s", job.id, job.name, "; ".join(filter(None, [job.outcome, encoder_of(job), detail_of(job)]))
        )

    def note_cancelling(self, job_id: str, stopped_because: str | None = None) -> None:
        job = self._unfinished[job_id]
        self._save(replace(job, is_cancelling=True, stopped_because=stopped_because or job.stopped_because))

    def note_timed_out(self, job_id: str) -> None:
        self._save(replace(self._unfinished[job_id], is_cancelling=True, has_timed_out=True))

    def note_stopping(self, job_id: str, why: str, earliest_at: float | None) -> None:
        job = self._unfinished[job_id]
        stopping = job.stopping or Stopping(self._clock.time(), why)
        self._save(replace(job, stopping=stopping, earliest_at=earliest_at or job.earliest_at))

    def note_progress(self, job_id: str, progress: float | None, is_on_air: bool) -> None:
        job = self.get(job_id)
        if job.state is State.RUNNING and (progress, is_on_air) != (job.progress, job.is_on_air):
            self._publish(replace(job, progress=progress, is_on_air=is_on_air))

    def note_load(self, job_id: str, load: LoadRecord) -> None:
        job = self._unfinished[job_id]
        is_its_work = job.work.readahead.only_warms and load.size_bytes
        job = replace(job, load=load, progress=load.loaded_bytes / load.size_bytes if is_its_work else job.progress)
        (self._save if load.state == "done" else self._publish)(job)

    def note_trouble(self, job_id: str, trouble: str) -> None:
        if trouble != self._unfinished[job_id].detail:
            _log.warning("job %s: %s", job_id, trouble)
            self._publish(replace(self._unfinished[job_id], detail=trouble))

    def note_eviction(self, key: str, evicted_bytes: int) -> None:
        if job := self._unfinished.get(key):
            self._unfinished[key] = replace(job, evicted_bytes=job.evicted_bytes + evicted_bytes)

    def note_peak(self, job_id: str, seen: Peak) -> None:
        """Take in one more sight of a job's memory."""
        job = self._unfinished[job_id]
        if (peak := (job.peak or Peak()).raised_to(seen)) != job.peak:
            self._unfinished[job_id] = replace(job, peak=peak)
            self._store.save_job(self._unfinished[job_id], survives_power_cut=False)

    def note_use(self, ledger: Ledger, *, is_gpu_hidden: bool) -> None:
        """Raise each running job's peak to what it uses now."""
        for job in self.running:
            lease = ledger.leases[job.lease_id or ""]
            used = ledger.used_by(lease)
            card_bytes = 0 if lease.grant.card is None else used[card_pool(lease.grant.card)]
            is_unseen = lease.service is not None and lease.id not in ledger.used
            is_whole = not (is_unseen or (is_gpu_hidden and job.work.claim.uses_gpu))
            self.note_peak(job.id, Peak(used[HOST], card_bytes, is_whole))

    def catch_up(self) -> None:
        """Write what the disk has refused. Until then, a wrapper's result is the only record there of a job's end."""
        self._store.catch_up()
        while self._untidied and not self._store.trouble:
            if (job_id := self._untidied.pop()) not in self._unfinished:
                with suppress(OSError):
                    self.folder(job_id).tidy()

    def _filed(self, job: Job, job_id: str) -> Job:
        """Return the job under this id, with its files moved from its record to its folder."""
        for name, text in job.work.files.items():
            self.folder(job_id).create()
            write_whole(self.folder(job_id).path / name, text, survives_power_cut=True)
        return replace(job, id=job_id, work=replace(job.work, files={}))

    def _save_without_lease(self, job: Job) -> None:
        lease_id, job = job.lease_id, replace(job, lease_id=None)
        with self._store.together(survives_power_cut=True):
            self._leases.close(*filter(None, [lease_id]))
            self._store.save_job(job)
        self._publish(job)

    def _save(self, job: Job) -> None:
        self._store.save_job(job)
        self._publish(job)

    def _publish(self, job: Job) -> None:
        if job.state is State.FINISHED:
            self._unfinished.pop(job.id, None)
        else:
            self._unfinished[job.id] = job
        self._events.job.publish(job)
