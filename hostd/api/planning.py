"""The routes about what will run when: the plan, batches and retries, and this box's history as a scenario."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from hostd import replies
from hostd._validation import Model, Size
from hostd.api.access import Access
from hostd.api.bodies import json_object, validated
from hostd.api.job_views import JobViews
from hostd.api.other_work import OtherWork
from hostd.api.route import Route
from hostd.core.jobs import Job, State
from hostd.core.ledger import Ledger
from hostd.daemon.admission.day_planner import DayPlanner, Prospect
from hostd.daemon.admission.queue import Queue
from hostd.daemon.jobs.intake import Intake
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.services.standings import Standings
from hostd.jobs.batch import Batch
from hostd.jobs.command import Environment
from hostd.planner.day_plan import HORIZON_S
from hostd.store.job_search import JobSearch
from hostd.store.requests import RequestTimes

_JOBS_REPLAYED = 2000


class RetryRequest(Model):
    env: Environment | None = None
    memory: Size | None = None


@dataclass(frozen=True)
class PlanningRoutes:
    _jobs: JobTable
    _views: JobViews
    _intake: Intake
    _queue: Queue
    _day_planner: DayPlanner
    _standings: Standings
    _requests: RequestTimes
    _ledger: Callable[[], Ledger]
    _other_work: OtherWork

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/v1/plan", self.plan, Access.TOKEN, "Show the next 24 hours", replies.Plan),
            Route(
                "POST", "/v1/batches", self.batch, Access.SOCKET, "Queue a batch", replies.Batch, (Batch,), status=201
            ),
            Route(
                "POST", "/v1/jobs/{id}/retry", self.retry, Access.SOCKET, "Retry a job", replies.Job, (RetryRequest,)
            ),
            Route("GET", "/v1/scenario", self.scenario, Access.SOCKET, "Internal", dict[str, Any]),
        ]

    async def plan(self, request: web.Request) -> web.Response:
        await self._queue.until_decided()
        await self._day_planner.until_current()
        day = self._day_planner.day
        loans = [
            replies.PlannedLoan(service=each.service, start_at=each.start_at, end_at=each.end_at)
            for each in (day.loans if day else ())
        ]
        jobs = [_planned(job, self._day_planner.prospect_of(job)) for job in self._jobs.unfinished.values()]
        made_at = day.made_at if day else time.time()
        return web.json_response(
            replies.Plan(
                made_at=made_at, horizon_s=HORIZON_S, jobs=jobs, loans=loans, other_work=self._other_work.all()
            )
        )

    async def batch(self, request: web.Request) -> web.Response:
        batch = validated(Batch, await json_object(request))
        jobs = await self._intake.submit_batch(batch.units, batch.assembly)
        await self._queue.until_decided()
        shown = self._views.fresh([self._jobs.get(job.id) for job in jobs])
        assembly = shown.pop() if batch.assembly else None
        return web.json_response(replies.Batch(units=shown, assembly=assembly), status=201)

    async def retry(self, request: web.Request) -> web.Response:
        asked, job = validated(RetryRequest, await json_object(request)), self._jobs.get(request.match_info["id"])
        await self._intake.retry(job, asked.env, asked.memory)
        await self._queue.until_decided()
        return web.json_response(self._views.one(job.id))

    async def scenario(self, request: web.Request) -> web.Response:
        from hostd.simulator.history import scenario_from_history

        past = self._jobs.newest(_JOBS_REPLAYED, None, JobSearch(State.FINISHED))
        lenders = self._standings.all_as_lenders()
        requests_at = {each.name: self._requests.of(each.name) for each in lenders}
        return web.json_response(scenario_from_history(past, self._ledger(), lenders, requests_at).model_dump())


def _planned(job: Job, prospect: Prospect) -> replies.PlannedJob:
    booking = prospect.booking
    return replies.PlannedJob(
        id=job.id,
        name=job.name,
        state=job.state,
        memory_bytes=job.work.claim.memory_bytes,
        gpu_memory_bytes=job.work.claim.gpu_memory_bytes,
        start_at=job.started_at if job.state is State.RUNNING else booking.start_at,
        end_at=booking.end_at,
        deadline_at=job.deadline_at,
        will_miss_deadline=booking.will_miss_deadline,
        start_is_guess=job.state is State.QUEUED and prospect.start_is_guess,
    )
