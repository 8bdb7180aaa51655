"""The /v1/jobs routes."""

import asyncio
from contextlib import suppress
from typing import Any

from aiohttp import web
from pydantic import Field

from hostd import replies
from hostd._validation import Model, Name
from hostd.api import views
from hostd.api.access import Access, caller_pid, is_on_socket, live_process, require_socket
from hostd.api.bodies import json_object, validated
from hostd.api.route import Route
from hostd.core.encodes import Attempt
from hostd.core.jobs import Job, State
from hostd.daemon.admission.scheduler import Coordinator
from hostd.errors import InvalidRequestError
from hostd.jobs.kinds import KINDS
from hostd.runner import logs

_LOG_CHUNK_BYTES = 256 * 1024
_LOG_POLL_S = 0.1
_LARGEST_INTEGER = 2**63 - 1


class PresetRun(Model):
    preset: Name
    params: dict[str, Any] = Field(default_factory=dict)


class ListQuery(Model):
    limit: int = Field(50, ge=1, le=1000)
    before: int | None = Field(None, ge=1, le=_LARGEST_INTEGER)
    state: State | None = None


class LogQuery(Model):
    offset: int = Field(0, ge=0, le=2**40)
    tail: int | None = Field(None, ge=0, le=2**40)  # start no more than this many bytes from the end
    follow: bool = False


class AttemptsReport(Model):
    attempts: list[Attempt] = Field(min_length=1)


class ProgressReport(Model):
    progress: float | None = Field(None, ge=0, le=1)
    on_air: bool = False


class JobRoutes:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def routes(self) -> list[Route]:
        one, job = "/v1/jobs/{id}", replies.Job
        requests: tuple[type[Model], ...] = (*(kind.request_model for kind in KINDS.values()), PresetRun)
        return [
            Route("POST", "/v1/jobs", self.submit, Access.TOKEN, "Queue a job", job, requests, status=201),
            Route("GET", "/v1/jobs", self.newest, Access.TOKEN, "List jobs", replies.JobPage, query=ListQuery),
            Route("GET", one, self.show, Access.TOKEN, "Show a job", job),
            Route("DELETE", one, self.cancel, Access.TOKEN, "Cancel a job", job),
            Route("GET", f"{one}/log", self.log, Access.TOKEN, "Read a job's output", "text/plain", query=LogQuery),
            Route("POST", f"{one}/attempts", self.report_attempts, Access.SOCKET, "Internal", job, (AttemptsReport,)),
            Route("POST", f"{one}/progress", self.report_progress, Access.SOCKET, "Internal", job, (ProgressReport,)),
        ]

    async def submit(self, request: web.Request) -> web.Response:
        if not is_on_socket(request) and not await _names_only_a_preset(request):
            require_socket(request, "run a command of its own")
        body = await json_object(request)
        if "preset" in body:
            run = validated(PresetRun, body)
            return await self._decided(await self._coordinator.presets.run(run.preset, run.params), status=201)
        kind = KINDS.get(str(body.get("kind")))
        if kind is None:
            raise InvalidRequestError(f"kind: should be one of {', '.join(KINDS)}")
        asked = validated(kind.request_model, body)
        caller = live_process(caller_pid(request)) if asked.attached else None
        return await self._decided(await self._coordinator.intake.submit(asked, caller), status=201)

    async def report_attempts(self, request: web.Request) -> web.Response:
        report, job = validated(AttemptsReport, await json_object(request)), self._job(request)
        self._coordinator.job_desk.retry(job, report.attempts)
        return await self._decided(job)

    async def report_progress(self, request: web.Request) -> web.Response:
        report, job = validated(ProgressReport, await json_object(request)), self._job(request)
        self._coordinator.jobs.note_progress(job, report.progress, report.on_air)
        return web.json_response(views.job(job))

    async def newest(self, request: web.Request) -> web.Response:
        query = validated(ListQuery, request.query)
        jobs = self._coordinator.jobs.newest(query.limit + 1, query.before, query.state)
        page = jobs[: query.limit]
        next_before = page[-1].id if len(jobs) > query.limit else None
        return web.json_response(replies.JobPage(jobs=list(map(views.job, page)), next_before=next_before))

    async def show(self, request: web.Request) -> web.Response:
        job = self._job(request)
        if job.state is State.QUEUED and job.expected is None:
            await self._coordinator.agenda.until_current()
        return web.json_response(views.job(job))

    async def cancel(self, request: web.Request) -> web.Response:
        job = self._job(request)
        self._coordinator.supervisor.cancel(job)
        return await self._decided(job)

    async def log(self, request: web.Request) -> web.StreamResponse:
        job, query = self._job(request), validated(LogQuery, request.query)
        log, offset = self._coordinator.jobs.folder(job).log, query.offset
        if query.tail is not None:
            with suppress(FileNotFoundError):
                offset = max(offset, log.stat().st_size - query.tail)
        response = web.StreamResponse(
            headers={"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
        )
        with self._coordinator.events.counted(), suppress(ConnectionError):
            await response.prepare(request)
            while True:
                is_complete = job.state is State.FINISHED or not query.follow
                chunk, offset = logs.read_from(log, offset, _LOG_CHUNK_BYTES)
                if chunk:
                    await response.write(chunk)
                elif is_complete:
                    break
                await asyncio.sleep(0 if chunk else _LOG_POLL_S)
        return response

    def _job(self, request: web.Request) -> Job:
        return self._coordinator.jobs.get(request.match_info["id"])

    async def _decided(self, job: Job, status: int = 200) -> web.Response:
        """Reply after the next decision, so that the job is running or has its reason."""
        await self._coordinator.freshen()
        if job.deadline_at and job.state is not State.FINISHED:
            await self._coordinator.freshen()  # a grant is planned around only in the round after it
            await self._coordinator.agenda.until_current()
        return web.json_response(views.job(job), status=status)


async def _names_only_a_preset(request: web.Request) -> bool:
    with suppress(InvalidRequestError):
        body = await json_object(request)
        return "preset" in body and body.keys() <= {"preset", "params"}
    return False
