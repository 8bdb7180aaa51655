"""Reading ahead for each job that loads a model, and keeping the record of that load."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from hostd.core.jobs import Job, State
from hostd.core.loads import LoadRecord
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.jobs.wrappers import Wrappers
from hostd.daemon.leases.table import LeaseTable
from hostd.models.readahead.storage import Prefetching, Storage
from hostd.runner.folder import Result
from hostd.servers.watch import ServerWatch


@dataclass
class JobLoads:
    _storage: Storage
    _jobs: JobTable
    _leases: LeaseTable
    _watch: ServerWatch
    _wrappers: Wrappers
    _loads: dict[str, Prefetching] = field(default_factory=dict)  # by job id

    def begin(self, job: Job) -> None:
        if job.work.model_files:
            self._jobs.note_load(job.id, LoadRecord())
            self._loads[job.id] = self._storage.read_ahead(
                job.work.model_files, job.work.readahead, partial(self._loader, job), partial(self._note, job.id)
            )

    def resume(self, job: Job) -> None:
        """After a restart of the daemon. A load that was under way starts a new record."""
        if job.load and job.load.state == "done":
            self._end_if_warmed(job, job.load)
        else:
            self.begin(job)

    async def conclude(self, job_id: str) -> None:
        if load := self._loads.pop(job_id, None):
            await load.stop()

    def _loader(self, job: Job) -> list[int]:
        if job.work.service:
            server = self._watch.servers.get(job.work.service.name)
            return [server.measured.sighting.top.pid] if server and server.measured else []
        lease = self._leases.open.get(job.lease_id or "")
        return [each.pid for each in (lease.process, *(own.init for own in lease.containers)) if each] if lease else []

    def _note(self, job_id: str, record: LoadRecord) -> None:
        if (job := self._jobs.unfinished.get(job_id)) and job.state is State.RUNNING:
            self._jobs.note_load(job_id, record)
            if record.state == "done" and job_id in self._loads:
                self._end_if_warmed(job, record)

    def _end_if_warmed(self, job: Job, record: LoadRecord) -> None:
        """With no loader, reading is all the work. So the daemon writes the result that a wrapper otherwise would."""
        if job.work.readahead.only_warms and job.wrapper and not job.is_told_to_stop:
            is_short = record.loaded_bytes < record.size_bytes or not record.size_bytes
            problem = record.problem or ("it was stopped before all was read" if is_short else None)
            with suppress(OSError):
                self._jobs.folder(job.id).write_result(job.wrapper, Result(1 if problem else 0, error=problem))
            self._wrappers.cancel(job.wrapper)
