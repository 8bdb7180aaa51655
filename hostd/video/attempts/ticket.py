"""An encode's standing with the daemon. Video is made whether or not there is one, so each step has a way without."""

import math
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NoReturn

from hostd._paths import StateDir
from hostd.client import Client
from hostd.client.attached import await_admission, record
from hostd.client.messages import say, say_warnings
from hostd.core.encodes import ATTEMPTS_KEPT, Attempt, Encode
from hostd.errors import HostdError, InvalidRequestError
from hostd.runner.folder import JobFolder, Launch, Result
from hostd.runner.spool import Spool
from hostd.runner.wrapper import exit_like, this_process

_PATIENCE_S = 10.0  # long enough for a restart, which must not let a whole queue of encodes loose


def configured_ffmpeg(state: StateDir) -> str:
    with suppress(OSError):
        return state.ffmpeg_name.read_text()
    return "ffmpeg"


class Ticket:
    def __init__(self, state: StateDir, job_id: str | None, launch: Launch) -> None:
        self._state = state
        self._client = Client(state_dir=state.path)
        self.job_id = job_id  # None when no daemon knows of this encode
        self.launch = launch

    @classmethod
    def ask(cls, state: StateDir, request: dict[str, Any], without_daemon: Launch | None = None) -> "Ticket":
        """Create a render job that this process runs, and wait for its turn."""
        client, job_id = Client(state_dir=state.path), None
        try:
            job = client._create_job(kind="render", attached=True, **request)
            job_id = job["id"]
            say_warnings(job)
            await_admission(client, job, _PATIENCE_S if without_daemon else math.inf)
            return cls(state, job_id, JobFolder(state.job(job_id)).read_launch())
        except HostdError as error:
            if without_daemon is None or isinstance(error, InvalidRequestError):
                raise
            return cls(state, job_id, without_daemon)

    @property
    def encode(self) -> Encode:
        assert self.launch.encode
        return self.launch.encode

    def note(self, attempt: Attempt) -> None:
        self.launch = replace(self.launch, attempts=[*self.launch.attempts, attempt][-ATTEMPTS_KEPT:])

    def try_again(self, *, on_gpu_without_daemon: bool) -> None:
        """Trade this grant for the next attempt's."""
        if self.job_id:
            with suppress(HostdError):
                job = self._client._report(self.job_id, "attempts", attempts=list(map(asdict, self.launch.attempts)))
                await_admission(self._client, job, _PATIENCE_S)
                self.launch = JobFolder(self._state.job(self.job_id)).read_launch()
                return
        self.launch = replace(self.launch, encode=replace(self.encode, is_on_gpu=on_gpu_without_daemon))

    def report_progress(self, progress: float | None, *, on_air: bool = False) -> None:
        if self.job_id:
            with suppress(HostdError):
                self._client._report(self.job_id, "progress", progress=progress, on_air=on_air)

    def finish(self, result: Result, *, as_cancelled: bool = False) -> NoReturn:
        """`as_cancelled` changes only the record. The caller sees what ffmpeg itself would have shown."""
        result = replace(result, attempts=self.launch.attempts, was_cancelled=result.was_cancelled or as_cancelled)
        if self.job_id and as_cancelled:
            with suppress(OSError):
                JobFolder(self._state.job(self.job_id)).write_result(this_process(), result)
        elif self.job_id:
            record(JobFolder(self._state.job(self.job_id)), result)
        else:
            with suppress(OSError):  # a service's account may have no home to keep it in
                Spool(self._state.spool).add(replace(self.launch, cwd=str(Path.cwd())), result)
            if result.error:
                say(result.error)
        exit_like(result)
