"""Running admitted jobs: starting each once, following it to its end, and cancelling it."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hostd._paths import StateDir
from hostd.core.jobs import Ending, Job, Outcome, Peak, State, Work
from hostd.core.leases import Lease
from hostd.core.reasons import CannotStart
from hostd.daemon.jobs.containers import ContainerEnd, JobContainer
from hostd.daemon.jobs.endings import ending_of
from hostd.daemon.jobs.loads import LoadDesk
from hostd.daemon.jobs.table import JobBook
from hostd.daemon.leases.table import LeaseBook
from hostd.daemon.leftovers import Leftovers
from hostd.errors import HostdError
from hostd.jobs.kind import Context
from hostd.jobs.kinds import KINDS
from hostd.machine import pidfd, procfs
from hostd.runner.folder import Result
from hostd.runner.signals import CANCEL
from hostd.runner.spawn import Spare, SpawnedWrapper

_RESPAWN_GAP_S = 0.5


class Supervisor:
    def __init__(
        self,
        state: StateDir,
        jobs: JobBook,
        leases: LeaseBook,
        loads: LoadDesk,
        leftovers: Leftovers,
        tasks: asyncio.TaskGroup,
        context: Callable[[], Context],
    ) -> None:
        self._state = state
        self._jobs = jobs
        self._leases = leases
        self._loads = loads
        self._leftovers = leftovers
        self._tasks = tasks
        self._context = context
        self._spare = Spare()
        self._containers: dict[str, tuple[JobContainer, asyncio.Task[ContainerEnd | None]]] = {}

    def recover(self) -> None:
        """Re-attach to the jobs of an earlier daemon. Their leases stand until each is known to have ended."""
        for job in [each for each in self._jobs.unfinished.values() if each.wrapper]:
            if job.lease_id:
                job.raise_peak(Peak(is_whole=not (job.work.claim.uses_gpu or JobContainer.is_needed_by(job))))
                self._follow_container(job, self._leases.leases[job.lease_id])
                self._loads.resume(job, self._leases.leases[job.lease_id])
            self.follow(job)
            if job.is_cancelling:
                self._stop(job)

    def start(self, job: Job, lease: Lease) -> None:
        folder = self._jobs.folder(job)
        launch = KINDS[job.kind].launch(job, lease.grant, folder, self._context())
        if not job.is_attached:  # so that the job's own calls to hostd find this daemon
            launch.added_environment["HOSTD_STATE_DIR"] = str(self._state.path)
        spawned = None
        try:
            folder.create()
            folder.write_launch(launch)
            spawned = None if job.wrapper else SpawnedWrapper(folder, KINDS[job.kind].wrapper_module, self._spare)
            lease.process = spawned.id if spawned else job.wrapper
            self._jobs.start(job, lease)
        except (OSError, HostdError) as error:  # as on a full disk, which is no fault of the job's
            if spawned:
                spawned.call_off()
            self._jobs.explain_wait(job, CannotStart(str(error)))
            return
        self._loads.begin(job, lease)
        self._follow_container(job, lease)
        if spawned:
            spawned.go()
            self.follow(job).add_done_callback(lambda _: spawned.reap())
            self._spare.replenish()

    def follow(self, job: Job) -> asyncio.Task[None]:
        return self._tasks.create_task(self._follow_to_end(job), name=f"job {job.id}")

    def cancel(self, job: Job) -> None:
        if job.state is State.FINISHED:
            return
        if job.wrapper is None:
            self._jobs.finish(job, Ending(Outcome.CANCELLED))
            return
        job.is_cancelling = True
        self._jobs.save(job)
        self._stop(job)

    def kill(self, job: Job, because: str) -> None:
        """End a running job with no grace period, which a box that is running out cannot afford."""
        assert job.wrapper
        job.stopped_because, job.is_cancelling = because, True
        self._stop(job)  # first, so that the wrapper does not take the death for a failure to retry
        if not job.work.hosted:  # whose process must live to call its prompt off
            for process in filter(None, map(procfs.identify, procfs.descendants(job.wrapper.pid))):
                with suppress(PermissionError):
                    pidfd.send(process, signal.SIGKILL)
        self._jobs.save(job)

    def _stop(self, job: Job) -> None:
        assert job.wrapper
        pidfd.send(job.wrapper, CANCEL)
        pidfd.send(job.wrapper, signal.SIGCONT)  # it may be suspended with Ctrl-Z
        if job.id in self._containers:
            self._containers[job.id][0].cancelled.set()

    def _follow_container(self, job: Job, lease: Lease) -> None:
        if JobContainer.is_needed_by(job):
            folder, stop_timeout_s = self._jobs.folder(job), self._context().config.stop_timeout
            container = JobContainer(job, lease, self._leases, folder, stop_timeout_s, partial(self._jobs.report, job))
            self._containers[job.id] = (
                container,
                self._tasks.create_task(container.follow(), name=f"container {job.id}"),
            )

    async def _follow_to_end(self, job: Job) -> None:
        assert job.wrapper
        await pidfd.exited(job.wrapper)
        container_end = await self._containers[job.id][1] if job.id in self._containers else None
        self._containers.pop(job.id, None)
        await self._loads.conclude(job)
        if job.state is State.FINISHED:
            return
        result = self._jobs.folder(job).read_result(job.wrapper)
        ending = ending_of(job, result, container_end)
        if ending is None:
            await asyncio.sleep(_RESPAWN_GAP_S)  # a wrapper that dies at once must not spin
            ending = Ending(Outcome.CANCELLED) if job.is_cancelling else None
        if ending is None:
            job.wrapper = job.started_at = None
            self._jobs.requeue(job)
            return
        if result:
            self._take_figures(job, result)
        concluded = KINDS[job.kind].conclude(job, ending, self._jobs.folder(job), self._context())
        if isinstance(concluded, Work):
            job.work, job.wrapper = concluded, None
            self._jobs.requeue(job)
            return
        self._jobs.finish(job, concluded, at=result.ended_at if result and not container_end else None)
        self._leftovers.note_end(job)

    def _take_figures(self, job: Job, result: Result) -> None:
        lease = self._leases.leases.get(job.lease_id or "")
        missed_container = JobContainer.is_needed_by(job) and not (lease and lease.container)
        # The kernel's own high-water mark catches a peak that fell between two readings.
        job.raise_peak(Peak(result.largest_rss_bytes, is_whole=not (missed_container or result.left_processes)))
        job.attempts = result.attempts or job.attempts
