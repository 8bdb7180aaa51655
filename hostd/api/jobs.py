"""The /v1/jobs routes."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from pydantic import Field

from hostd import replies
from hostd._validation import Model, Name
from hostd.api.access import Access, caller_pid, is_on_socket, live_process, require_socket
from hostd.api.bodies import json_object, validated
from hostd.api.job_views import JobViews
from hostd.api.listeners import Listeners
from hostd.api.route import Route
from hostd.core.encodes import Attempt
from hostd.core.jobs import Job, Outcome, State
from hostd.daemon.jobs.dispatcher import Dispatcher
from hostd.daemon.jobs.intake import Intake
from hostd.daemon.jobs.presets import Presets
from hostd.daemon.jobs.supervisor import Supervisor
from hostd.daemon.jobs.table import JobTable
from hostd.errors import InvalidRequestError
from hostd.jobs.kinds import job_kinds
from hostd.runner import logs
from hostd.store.job_search import JobOrder, JobSearch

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
    name: str | None = None
    outcome: list[Outcome] = Field(default_factory=list)
    since: float | None = Field(None, ge=0, allow_inf_nan=False, description="Leave out jobs that had ended by then.")
    search: Name | None = Field(None, description="Any part of a job's name, in any case, or its id.")
    order: JobOrder = Field("id", description="With `end`, the latest to end come first, after unfinished jobs.")


class LogQuery(Model):
    offset: int = Field(0, ge=0, le=2**40)
    tail: int | None = Field(None, ge=0, le=2**40)  # start no more than this many bytes from the end
    follow: bool = False


class AttemptsReport(Model):
    attempts: list[Attempt] = Field(min_length=1)


class ProgressReport(Model):
    progress: float | None = Field(None, ge=0, le=1)
    on_air: bool = False


@dataclass(frozen=True)
class JobRoutes:
    _jobs: JobTable
    _views: JobViews
    _intake: Intake
    _presets: Presets
    _dispatcher: Dispatcher
    _supervisor: Supervisor
    _listeners: Listeners

    def routes(self) -> list[Route]:
        one, job = "/v1/jobs/{id}", replies.Job
        requests: tuple[type[Model], ...] = (*(kind.request_model for kind in job_kinds().values()), PresetRun)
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
            return await self._decided(await self._presets.run(run.preset, run.params), status=201)
        kind = job_kinds().get(str(body.get("kind")))
        if kind is None:
            raise InvalidRequestError(f"kind: should be one of {', '.join(job_kinds())}")
        asked = validated(kind.request_model, body)
        caller = live_process(caller_pid(request)) if asked.attached else None
        return await self._decided(await self._intake.submit(asked, caller), status=201)

    async def report_attempts(self, request: web.Request) -> web.Response:
        report, job = validated(AttemptsReport, await json_object(request)), self._job(request)
        self._dispatcher.retry(job.id, report.attempts)
        return await self._decided(job)

    async def report_progress(self, request: web.Request) -> web.Response:
        report, job = validated(ProgressReport, await json_object(request)), self._job(request)
        self._jobs.note_progress(job.id, report.progress, report.on_air)
        return web.json_response(self._views.one(job.id))

    async def newest(self, request: web.Request) -> web.Response:
        outcomes = [each for listed in request.query.getall("outcome", ()) for each in listed.split(",")]
        query = validated(ListQuery, {**request.query, "outcome": outcomes})
        search = JobSearch(query.state, query.name, query.outcome, query.since, query.search, query.order)
        jobs = self._jobs.newest(query.limit + 1, query.before, search)
        page = jobs[: query.limit]
        next_before = page[-1].id if len(jobs) > query.limit else None
        return web.json_response(replies.JobPage(jobs=self._views.fresh(page), next_before=next_before))

    async def show(self, request: web.Request) -> web.Response:
        return web.json_response(await self._views.planned(request.match_info["id"]))

    async def cancel(self, request: web.Request) -> web.Response:
        job = self._job(request)
        self._supervisor.cancel(job.id)
        return await self._decided(job)

    async def log(self, request: web.Request) -> web.StreamResponse:
        job, query = self._job(request), validated(LogQuery, request.query)
        log, offset = self._jobs.folder(job.id).log, query.offset
        if query.tail is not None:
            offset = max(offset, logs.tail_offset(log, query.tail))
        response = web.StreamResponse(
            headers={
                "Content-Type": "text/plain; charset=utf-8",
                "X-Content-Type-Options": "nosniff",
                "Hostd-Log-Offset": str(offset),  # so that a reader knows what was cut, and where to go on from
            }
        )
        with self._listeners.counted(), suppress(ConnectionError):
            await response.prepare(request)
            while True:
                is_complete = job.id not in self._jobs.unfinished or not query.follow
                chunk, offset = logs.read_from(log, offset, _LOG_CHUNK_BYTES)
                if chunk:
                    await response.write(chunk)
                elif is_complete:
                    break
                await asyncio.sleep(0 if chunk else _LOG_POLL_S)
        return response

    def _job(self, request: web.Request) -> Job:
        return self._jobs.get(request.match_info["id"])

    async def _decided(self, job: Job, status: int = 200) -> web.Response:
        return web.json_response(await self._views.decided(job.id), status=status)


async def _names_only_a_preset(request: web.Request) -> bool:
    with suppress(InvalidRequestError):
        body = await json_object(request)
        return "preset" in body and body.keys() <= {"preset", "params"}
    return False
