"""Finding the containers that a job's command has started, by what that command is."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from hostd.core.jobs import Job
from hostd.core.leases import Container
from hostd.machine import procfs
from hostd.machine.commands import CommandError, output_of
from hostd.machine.containers import engine, execs
from hostd.machine.containers.calls import EngineCall, engine_call
from hostd.runner.folder import JobFolder


class ContainerSearch:
    def __init__(self, job: Job, folder: JobFolder) -> None:
        self._work = job.work
        self._folder = folder
        self._started_at = job.started_at or time.time()
        self._listed: set[str] = set()  # by compose
        self._older: set[str] = set()  # than the job
        self.call = engine_call(job.work.command)
        self.engine = self.call.engine if self.call else engine.usual_engine()
        self.finds_several = bool(self.call and self.call.verb == "compose up")
        self.goes_by_name = self.call is None or self.finds_several  # and not by an id or a mark, which is never reused

    @property
    def name(self) -> str | None:
        """The name or id of its one container, if that is known without asking."""
        if self.call is None:
            return self._work.container_name
        with suppress(OSError):
            return procfs.container_in(self.call.id_file(self._work.cwd, self._folder.container_id).read_bytes())
        return None

    @property
    def is_too_early(self) -> bool:
        return bool(self.call and self.call.verb == "run" and not self.name)

    async def running(self, known: Sequence[Container] = ()) -> list[Container]:
        """`known` are running, and are not asked about again."""
        if self.call and self.call.verb.endswith("exec"):
            return list(filter(None, [await self._entered(self.call)]))
        names = {*filter(None, [self.name]), *await self._of_compose()} - {each.id for each in known}
        return [*known, *filter(None, [await engine.find_running(name, self.engine) for name in sorted(names)])]

    async def _entered(self, call: EngineCall) -> Container | None:
        with suppress(CommandError):
            for name in [call.target] if call.verb == "exec" else (await self._ask_compose(call)).split():
                if found := await execs.find(call, name, self._folder.mark):
                    return found
        return None

    async def _of_compose(self) -> set[str]:
        """compose is a large program, so it is asked only when the box has a container that may be new."""
        if not (self.call and self.call.verb.startswith("compose")):
            return set()
        on_box = set(filter(None, map(procfs.container_id, procfs.all_pids())))
        if on_box - self._listed - self._older:
            self._older |= {each for each in on_box - self._listed if self._is_older(each)}
            with suppress(CommandError):
                self._listed |= set((await self._ask_compose(self.call)).split())
        return self._listed & on_box

    def _is_older(self, container_id: str) -> bool:
        return any(procfs.age_s(each) > time.time() - self._started_at for each in procfs.in_container(container_id))

    async def _ask_compose(self, call: EngineCall) -> str:
        if call.verb == "compose run":
            return await engine.ask(self.engine, "ps", "--quiet", "--no-trunc", f"--filter=label={self._folder.mark}")
        services = call.services if call.verb == "compose up" else [call.target]
        command, environment = [*call.before_verb, "ps", "--quiet", *services], self._work.environment or os.environ
        listed = await output_of(command, engine.ANSWER_TIMEOUT_S, cwd=self._work.cwd, environment=environment)
        return listed.decode(errors="replace")
