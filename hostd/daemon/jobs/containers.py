"""Following the container behind a lease or a job."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from hostd.core.jobs import Job
from hostd.core.leases import Baseline, Container, Lease, Usage
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.leases.table import LeaseTable
from hostd.jobs.docker_run import parse_docker_run
from hostd.machine import docker, pidfd, procfs
from hostd.machine.commands import CommandError
from hostd.machine.meminfo import read_meminfo

_LOOK_S = 0.05
_LONGEST_ASK_GAP_S = 2.0
_EXIT_CODE_TIMEOUT_S = 10.0
_STOP_RETRY_S = 5.0
_CLOCK_TICK_S = 0.02


async def locate(name: Callable[[], str | None], is_hopeless: Callable[[], bool]) -> Container | None:
    """Wait for a container to run. Docker is asked ever less often, and once more after all hope is gone."""
    gap_s, ask_at = _LOOK_S, 0.0
    while True:
        is_last_look = is_hopeless()
        if (known_as := name()) and (is_last_look or time.monotonic() >= ask_at):
            if container := await docker.find_running(known_as):
                return container
            gap_s = min(2 * gap_s, _LONGEST_ASK_GAP_S)
            ask_at = time.monotonic() + gap_s
        if is_last_look:
            return None
        await asyncio.sleep(_LOOK_S)


@dataclass(frozen=True)
class ContainerEnd:
    """How a job's container ended. It is the job's result, unless the command itself failed."""

    exit_code: int | None


class JobContainer:
    """Counts a job's container toward its lease, and stops it when the job is cancelled."""

    def __init__(self, job: Job, jobs: JobTable, leases: LeaseTable, stop_timeout_s: float) -> None:
        self._job = job
        self._jobs = jobs
        self._leases = leases
        self._stop_timeout_s = stop_timeout_s
        self._docker_run = parse_docker_run(job.work.command)
        self.cancelled = asyncio.Event()

    @property
    def _lease(self) -> Lease:
        return self._leases.open[self._job.lease_id or ""]

    @staticmethod
    def is_needed_by(job: Job) -> bool:
        return bool(job.work.container_name or parse_docker_run(job.work.command))

    async def follow(self) -> ContainerEnd | None:
        """Return once the container has exited, or is known not to be the job's to wait for."""
        is_detached = bool(self._docker_run and self._docker_run.is_detached)
        if self._lease.boot_id != procfs.boot_id():
            return ContainerEnd(None)
        container = self._lease.container or await self._adopt()
        while container and self._was_running_before(container):
            # A script may stop it and start its own under the same name.
            while procfs.is_alive(container.init):
                if self._client_has_exited():
                    return None
                await asyncio.sleep(_LOOK_S)
            self._leases.change(self._lease.id, container=None, baseline=Baseline(Usage(), read_meminfo().shared_bytes))
            container = await self._adopt()
        if container is None:  # it never started, or came and went between two looks
            container_id = self._name() if is_detached else None
            return ContainerEnd(await docker.exit_code(container_id)) if container_id else None
        async with asyncio.TaskGroup() as tasks:
            stopper = tasks.create_task(self._stop_when_cancelled(container))
            # Asked while it still runs, because `--rm` removes the answer with the container.
            exit_code = tasks.create_task(docker.exit_code(container.id))
            await pidfd.exited(container.init)
            stopper.cancel()
            await asyncio.wait([exit_code], timeout=_EXIT_CODE_TIMEOUT_S)
            exit_code.cancel()
        code = None if exit_code.cancelled() else exit_code.result()
        # An attached `docker run` has passed the code on already, so nothing is lost if Docker no longer knows it.
        return None if code is None and self._docker_run and not is_detached else ContainerEnd(code)

    async def _adopt(self) -> Container | None:
        container = await locate(self._name, self._client_has_exited)
        if container:
            # What a container holds already, if it was running before, is not this job's.
            baseline = None if self._was_running_before(container) else self._lease.baseline
            self._leases.change(self._lease.id, container=container, baseline=baseline)
        return container

    def _name(self) -> str | None:
        if self._docker_run is None:
            return self._job.work.container_name
        with suppress(OSError):
            id_file = self._docker_run.id_file(self._job.work.cwd, self._jobs.folder(self._job.id).container_id)
            return procfs.container_in(id_file.read_bytes())
        return None

    def _client_has_exited(self) -> bool:
        return not (self._lease.process and procfs.is_alive(self._lease.process))

    def _was_running_before(self, container: Container) -> bool:
        """Such a container is not hostd's to stop, and the job does not wait for it."""
        return procfs.age_s(container.init) > time.time() - self._lease.granted_at + _CLOCK_TICK_S

    async def _stop_when_cancelled(self, container: Container) -> None:
        await self.cancelled.wait()
        while True:
            try:
                is_killed = self._jobs.get(self._job.id).stopped_because
                await docker.stop(container, 0 if is_killed else self._stop_timeout_s)
            except CommandError as error:
                trouble = f"cannot stop container {container.id[:12]}, so it keeps its lease: {error}"
                self._jobs.note_trouble(self._job.id, trouble)
            await asyncio.sleep(_STOP_RETRY_S)
