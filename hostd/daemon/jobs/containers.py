"""Following a job's containers: counting them toward its lease, waiting for them, and stopping them."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from hostd.core.jobs import Job
from hostd.core.leases import Baseline, Container, Lease, Usage
from hostd.daemon.jobs.container_search import ContainerSearch
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.leases.table import LeaseTable
from hostd.errors import InvalidRequestError
from hostd.machine import pidfd, procfs
from hostd.machine.commands import CommandError
from hostd.machine.containers import control, engine
from hostd.machine.containers.calls import engine_call
from hostd.machine.meminfo import read_meminfo

_FIRST_GAP_S, _LONGEST_GAP_S = 0.05, 2.0  # between looks
_EXIT_CODE_TIMEOUT_S = 10.0
_STOP_RETRY_S = 5.0
_CLOCK_TICK_S = 0.02
_ENGINE_PATIENCE_S = 120.0  # after a reboot, hostd may be up before Docker is


@dataclass(frozen=True)
class ContainerEnd:
    """How a job's container ended. It is the job's result, unless the command itself failed."""

    exit_code: int | None


def own_containers(lease: Lease) -> list[Container]:
    """One that ran before the job is not hostd's to stop, and the job does not wait for it."""
    return _started_since(lease.granted_at, lease.containers)


def _started_since(at: float, containers: Iterable[Container]) -> list[Container]:
    return [each for each in containers if procfs.age_s(each.init) <= time.time() - at + _CLOCK_TICK_S]


class JobContainers:
    def __init__(self, job: Job, jobs: JobTable, leases: LeaseTable, stop_timeout_s: float) -> None:
        self._job = job
        self._jobs = jobs
        self._leases = leases
        self._stop_timeout_s = stop_timeout_s
        self._search = ContainerSearch(job, jobs.folder(job.id))
        self._granted_at = self._lease.granted_at
        self._own: dict[str, Container] = {}  # by id, the latest run of each
        self._exit_codes: dict[str, asyncio.Task[int | None]] = {}
        self._helpers: list[asyncio.Task[None]] = []
        self._cancelled = asyncio.Event()

    @property
    def _lease(self) -> Lease:
        return self._leases.open[self._job.lease_id or ""]

    @staticmethod
    def are_needed_by(job: Job) -> bool:
        return bool(job.work.container_name or engine_call(job.work.command))

    def cancel(self) -> None:
        self._cancelled.set()

    async def kill(self) -> str | None:
        """Return what went wrong, if any of them still runs."""
        own = list(self._own.values()) or _started_since(self._granted_at, await self._search.running())
        results = await asyncio.gather(*map(control.kill, own), return_exceptions=True)
        if self._search.call and not own:
            return "hostd has killed its command, but found no container to kill"
        return next((str(each) or repr(each) for each in results if each), None)

    async def follow(self) -> ContainerEnd | None:
        """Return once the command has exited, and all that it started has ended for good."""
        if self._lease.boot_id != procfs.boot_id():
            return ContainerEnd(None)
        self._own, self._exit_codes, self._helpers = {}, {}, []  # after an error, it begins as a new daemon would
        try:
            await self._follow_runs()
            return await self._end()
        finally:
            for task in (*self._helpers, *self._exit_codes.values()):
                task.cancel()

    async def make_way(self) -> None:
        """Once the job has been interrupted, free the id file and the name that `docker run` will want again."""
        call, container_id = self._search.call, self._search.name
        if not (call and call.verb in ("run", "compose run")):
            return
        if "name" in call.options:
            for each in {*filter(None, [container_id]), *(each.id for each in self._lease.containers)}:
                await self._rename(each, call.options["name"])
        if container_id or "cidfile" not in call.options:  # a kill during the pull, or a power cut, leaves it empty
            with suppress(OSError):
                call.id_file(self._job.work.cwd, self._jobs.folder(self._job.id).container_id).unlink()

    async def _rename(self, container_id: str, name: str) -> None:
        """It is not removed, since it may hold files that its owner wants."""
        give_up_at = time.monotonic() + _ENGINE_PATIENCE_S
        while time.monotonic() < give_up_at and not self._jobs.get(self._job.id).is_cancelling:
            with suppress(InvalidRequestError):
                if found := await engine.inspect(container_id, self._search.engine):
                    with suppress(CommandError):  # `--rm` may remove it first
                        if found.is_active:  # its restart policy brought it back at boot
                            await engine.stop(container_id, self._search.engine, self._stop_timeout_s)
                        await engine.ask(self._search.engine, "rename", container_id, f"{name}-{container_id[:12]}")
                return
            await asyncio.sleep(_LONGEST_GAP_S)

    async def _follow_runs(self) -> None:
        search, gap_s, was_command_gone = self._search, _FIRST_GAP_S, False
        running = list(self._lease.containers)
        self._adopt(running)
        while True:
            client = self._lease.process if self._lease.process and procfs.is_alive(self._lease.process) else None
            running = [each for each in running if procfs.is_alive(each.init)]
            if (not running or search.finds_several) and not search.is_too_early:
                running = await search.running(running)
                if was_command_gone and search.goes_by_name:  # then a new one under the same name is somebody else's
                    running = [each for each in running if each.id in self._own]
                self._adopt(running)
                gap_s = min(2 * gap_s, _LONGEST_GAP_S)
            was_command_gone = client is None
            seems_over = was_command_gone and not any(each.id in self._own for each in running)
            if seems_over and not await self._will_restart():
                return
            is_looking = seems_over or not running or (search.finds_several and client)
            awaited = filter(None, [client, *(each.init for each in running)])
            await pidfd.any_exited(awaited, gap_s if is_looking else None)

    def _adopt(self, running: list[Container]) -> None:
        lease = self._lease
        own = _started_since(self._granted_at, running)
        counted = own or (running if self._job.work.container_name else [])
        if counted and tuple(counted) != lease.containers:
            baseline = lease.baseline
            if not own:  # what it holds already is not this job's
                baseline = None
            elif lease.containers and not own_containers(lease):  # a script has replaced an older one
                baseline = Baseline(Usage(), read_meminfo().shared_bytes)
            self._leases.change(lease.id, container=counted[0], more_containers=tuple(counted[1:]), baseline=baseline)
        for container in (each for each in own if self._own.get(each.id) != each):
            self._own[container.id] = container
            self._helpers.append(asyncio.create_task(self._stop_when_cancelled(container)))
            if container.exec_session is None:  # asked while it runs, because `--rm` removes the answer with it
                self._exit_codes[container.id] = asyncio.create_task(engine.exit_code(container.id, container.engine))

    async def _will_restart(self) -> bool:
        """Under a restart policy, a container has no process between two runs."""
        names = self._exit_codes or filter(None, [self._search.name if self._search.call else None])
        for name in names:
            if (found := await engine.describe(name, self._search.engine)) and found.is_active:
                if self._cancelled.is_set():
                    with suppress(CommandError):
                        await engine.stop(name, self._search.engine, self._stop_timeout_s)
                return True
        return False

    async def _end(self) -> ContainerEnd | None:
        call = self._search.call
        is_detached = bool(call and call.is_detached)
        if call and not is_detached and call.verb != "run":
            return None  # the command has passed on the code that counts
        if not self._own:  # it never started, or came and went between two looks
            name = self._search.name if is_detached else None
            return ContainerEnd(await engine.exit_code(name, self._search.engine)) if name else None
        if self._exit_codes:
            await asyncio.wait(self._exit_codes.values(), timeout=_EXIT_CODE_TIMEOUT_S)
        codes = [each.result() if each.done() else None for each in self._exit_codes.values()] or [None]
        code = next((each for each in codes if each != 0), 0)
        # An attached `docker run` has passed the code on already, so nothing is lost if Docker no longer knows it.
        return None if code is None and call and not is_detached else ContainerEnd(code)

    async def _stop_when_cancelled(self, container: Container) -> None:
        await control.prepare_to_kill(container)
        await self._cancelled.wait()
        while procfs.is_alive(container.init):
            try:
                await control.stop(container, self._grace_left_s())
            except CommandError as error:
                trouble = f"cannot stop container {container.id[:12]}, so it keeps its lease: {error}"
                self._jobs.note_trouble(self._job.id, trouble)
            await asyncio.sleep(_STOP_RETRY_S)

    def _grace_left_s(self) -> float:
        job = self._jobs.get(self._job.id)
        used_s = time.time() - job.stopping.since if job.stopping else 0  # an earlier daemon may have begun the stop
        return 0 if job.stopped_because else max(0, self._stop_timeout_s - used_s)
