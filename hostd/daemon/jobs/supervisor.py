"""Running admitted jobs: starting each once, following it to its end, and cancelling or interrupting it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import TypeVar

from hostd._paths import StateDir
from hostd.core.claims import HOST
from hostd.core.encodes import Attempt
from hostd.core.jobs import Ending, Job, Outcome, Peak, State, Work
from hostd.core.leases import Lease, ProcessId
from hostd.daemon.faults import Faults, cause_of, is_shortage
from hostd.daemon.jobs.containers import ContainerEnd, JobContainers, own_containers
from hostd.daemon.jobs.endings import cancellation_of, ending_of, interruption_of
from hostd.daemon.jobs.loads import JobLoads
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.jobs.wrappers import Wrappers
from hostd.daemon.leases.table import LeaseTable
from hostd.errors import ConflictError, HostdError
from hostd.jobs.kind import Context, grace_s_of
from hostd.jobs.kinds import job_kinds
from hostd.runner.folder import Result

_RESPAWN_GAP_S = 0.5
_MOST_TRIES = 3  # to learn how a job ended, once nothing of it runs

_End = TypeVar("_End")


@dataclass
class Supervisor:
    _state: StateDir
    _jobs: JobTable
    _leases: LeaseTable
    _loads: JobLoads
    _wrappers: Wrappers
    _tasks: asyncio.TaskGroup
    _context: Callable[[], Context]
    _faults: Faults = field(default_factory=Faults)
    _containers: dict[str, tuple[JobContainers, asyncio.Task[ContainerEnd | None]]] = field(default_factory=dict)

    def recover(self) -> None:
        """Re-attach to the jobs of an earlier daemon. Their leases stand until each is known to have ended."""
        for job in [each for each in self._jobs.unfinished.values() if each.wrapper]:
            self.follow(job)
            with self._faults.contain(f"re-attaching to job {job.id}"):
                if job.lease_id:
                    is_whole = not (job.work.claim.uses_gpu or JobContainers.are_needed_by(job))
                    self._jobs.note_peak(job.id, Peak(is_whole=is_whole))
                    self._follow_container(job)
                    self._loads.resume(job)
                if job.is_told_to_stop:
                    self._stop(job)

    def start(self, job: Job, lease: Lease) -> None:
        """Raises OSError or HostdError, with nothing started, if it cannot be spawned or recorded."""
        kind, folder = job_kinds()[job.kind], self._jobs.folder(job.id)
        launch = kind.launch(job, lease.grant, folder, self._context())
        if not job.is_attached:  # so that the job's own calls to hostd find this daemon
            launch.added_environment["HOSTD_STATE_DIR"] = str(self._state.path)
        folder.create()
        folder.write_launch(launch)
        spawned = None if job.wrapper else self._wrappers.spawn(folder, kind.wrapper_module)
        try:
            self._jobs.start(job.id, replace(lease, process=spawned.id if spawned else job.wrapper))
        except Exception:
            if spawned:
                spawned.call_off()
            raise
        job = self._jobs.unfinished[job.id]
        with self._faults.contain(f"reading ahead for job {job.id}"):
            self._loads.begin(job)
        with self._faults.contain(f"following the containers of job {job.id}"):
            self._follow_container(job)
        if spawned:
            self.follow(job).add_done_callback(lambda _: spawned.reap())
            spawned.go()
            self._wrappers.prepare_next()

    def follow(self, job: Job) -> asyncio.Task[None]:
        assert job.wrapper
        return self._tasks.create_task(self._supervise(job.id, job.wrapper), name=f"job {job.id}")

    def cancel(self, job_id: str) -> None:
        job = self._jobs.get(job_id)
        if job.state is State.FINISHED:
            return
        if job.wrapper is None:
            self._jobs.finish(job_id, Ending(Outcome.CANCELLED))
            return
        self._jobs.note_cancelling(job_id)
        self._stop(job)

    def interrupt(self, job_id: str, why: str, earliest_at: float | None = None) -> None:
        """Have a preemptible job save its work and stop. It is queued again once nothing of it runs."""
        job = self._jobs.get(job_id)
        if job.state is not State.RUNNING:
            raise ConflictError(f"job {job.id} is {job.state}, so there is nothing to interrupt")
        if not job.is_preemptible:
            fix = f"'hostd cancel {job.id}' ends it"
            raise ConflictError(f"job {job.id} was not submitted as preemptible, so it cannot be interrupted; {fix}")
        self._jobs.note_stopping(job_id, why, earliest_at)  # first, so that the next daemon knows why it stopped
        if not job.is_told_to_stop:
            self._stop(job)

    def stop_overdue(self) -> None:
        """One that is gone already ended while no daemon watched, as at a reboot, and perhaps in good time."""
        for job in (each for each in self._jobs.overdue if self._is_alive(each.id)):
            self._jobs.note_timed_out(job.id)
            self._stop(job)

    def killers(self) -> dict[str, tuple[str, Callable[[], Awaitable[None]]]]:
        """For the guard: each running job's name, and how to end it at once, from another thread's loop."""
        followed = {job_id: containers for job_id, (containers, _) in self._containers.items()}
        kill = partial(self._kill, asyncio.get_running_loop())
        return {job.id: (job.name, partial(kill, job, followed.get(job.id))) for job in self._jobs.running}

    def note_killed(self, job_id: str, because: str, peak_bytes: int) -> None:
        if (job := self._jobs.unfinished.get(job_id)) and job.lease_id:
            self._jobs.note_cancelling(job_id, because)
            self._jobs.note_peak(job_id, Peak(peak_bytes))

    async def _kill(self, own_loop: asyncio.AbstractEventLoop, job: Job, containers: JobContainers | None) -> None:
        """It runs on the guard's thread, so it touches no table. Raises HostdError if anything was spared."""
        assert job.wrapper
        self._wrappers.cancel(job.wrapper)  # first, so that the wrapper does not take the death for a failure to retry
        try:
            if not job.work.service:  # such a job must live to call the service's work off
                self._wrappers.kill_descendants(job.wrapper)
        finally:
            if containers:
                trouble = await containers.kill()
                own_loop.call_soon_threadsafe(containers.cancel)  # only now, since that runs the engine's command
                if trouble:
                    raise HostdError(trouble)

    def _stop(self, job: Job) -> None:
        assert job.wrapper
        self._wrappers.cancel(job.wrapper)
        if job.id in self._containers:
            self._containers[job.id][0].cancel()

    def _follow_container(self, job: Job) -> None:
        if JobContainers.are_needed_by(job):
            grace_s = grace_s_of(job, self._context().config.stop_timeout)
            container = JobContainers(job, self._jobs, self._leases, grace_s)
            part = f"following the containers of job {job.id}"
            following = self._see_through(job.id, part, container.follow, lambda _: ContainerEnd(None))
            self._containers[job.id] = container, self._tasks.create_task(following, name=f"container {job.id}")

    async def _supervise(self, job_id: str, wrapper: ProcessId) -> None:
        following = partial(self._follow_to_end, job_id, wrapper)
        await self._see_through(job_id, f"following job {job_id}", following, partial(self._lose, job_id))
        self._containers.pop(job_id, None)

    async def _see_through(
        self, job_id: str, part: str, follow: Callable[[], Awaitable[_End]], give_up: Callable[[Exception], _End]
    ) -> _End:
        """Keep trying while any of the job runs, since it needs its lease. After that, an error must not keep that."""
        failures_since_its_end = count(1)

        async def attempt() -> _End:
            try:
                return await follow()
            except Exception as error:
                if is_shortage(error) or self._is_alive(job_id) or next(failures_since_its_end) < _MOST_TRIES:
                    raise
                return give_up(error)

        return await self._faults.keep_trying(part, attempt)

    def _is_alive(self, job_id: str) -> bool:
        job = self._jobs.unfinished.get(job_id)
        lease = self._leases.open.get(job.lease_id or "") if job else None
        processes = [job.wrapper if job else None, *(each.init for each in (own_containers(lease) if lease else ()))]
        return any(map(self._wrappers.is_alive, filter(None, processes)))

    def _lose(self, job_id: str, error: Exception) -> None:
        if job_id in self._jobs.unfinished:
            self._jobs.finish(job_id, Ending(Outcome.LOST, detail=f"how it ended is not known: {cause_of(error)}"))

    async def _follow_to_end(self, job_id: str, wrapper: ProcessId) -> None:
        await self._wrappers.exited(wrapper)
        container_end = await self._containers[job_id][1] if job_id in self._containers else None
        with self._faults.contain(f"ending the readahead for job {job_id}"):
            await self._loads.conclude(job_id)
        job, folder = self._jobs.unfinished.get(job_id), self._jobs.folder(job_id)
        if job is None or job.wrapper != wrapper:
            return  # it was skipped while its caller waited
        result = folder.read_result(wrapper)
        ending = ending_of(job, result, container_end)
        if why := interruption_of(job, result, container_end):
            await self._requeue_interrupted(job, why, result, container_end)
            return
        if ending is None:
            await self._start_anew(job_id)
            return
        attempts = self._take_figures(job, result) if result else job.attempts
        concluded = job_kinds()[job.kind].conclude(self._jobs.unfinished[job_id], ending, folder, self._context())
        if isinstance(concluded, Work):
            self._jobs.requeue(job_id, work=concluded, wrapper=None, stopping=None, attempts=attempts)
        else:
            ended_at = result.ended_at if result and not container_end else None
            self._jobs.finish(job_id, concluded, at=ended_at, attempts=attempts)

    async def _requeue_interrupted(
        self, job: Job, why: str, result: Result | None, container_end: ContainerEnd | None
    ) -> None:
        if result:
            self._take_figures(job, result)
        if job.id in self._containers:
            await self._containers[job.id][0].make_way()
        exit_code = container_end.exit_code if container_end else result.exit_code if result else None
        if (job := self._jobs.unfinished[job.id]).is_cancelling:
            self._jobs.finish(job.id, cancellation_of(job, Ending(Outcome.CANCELLED, exit_code)))
            return
        ended_at = job.stopping.since if job.stopping else result.ended_at if result else None
        work, context = job.work, self._context()
        # It must fit where it has just run. So it claims no margin, and no peak that reached into the floor.
        if job.peak and job.overrun_bytes and job.peak.memory_bytes <= context.ledger.headroom_later().get(HOST, 0):
            work = context.covering(work, job.peak, with_margin=False)
        self._jobs.requeue_interrupted(job.id, work, why, exit_code, ended_at)

    async def _start_anew(self, job_id: str) -> None:
        await asyncio.sleep(_RESPAWN_GAP_S)  # a wrapper that dies at once must not spin
        if (job := self._jobs.unfinished.get(job_id)) and job.is_cancelling:
            self._jobs.finish(job_id, cancellation_of(job, Ending(Outcome.CANCELLED)))
        elif job:
            self._jobs.requeue(job_id, wrapper=None, started_at=None, stopping=None)

    def _take_figures(self, job: Job, result: Result) -> list[Attempt]:
        lease = self._leases.open.get(job.lease_id or "")
        missed_container = JobContainers.are_needed_by(job) and not (lease and lease.container)
        # The kernel's own high-water mark catches a peak that fell between two readings.
        is_whole = not (missed_container or result.left_processes)
        self._jobs.note_peak(job.id, Peak(result.largest_rss_bytes, is_whole=is_whole))
        return result.attempts or job.attempts
