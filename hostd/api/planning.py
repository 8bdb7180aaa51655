"""The routes about what will run when: the plan, batches and retries, and this box's history as a scenario."""

from typing import Any

from aiohttp import web

from hostd import replies
from hostd._validation import Model, Size
from hostd.api import views
from hostd.api.access import Access
from hostd.api.bodies import json_object, validated
from hostd.api.route import Route
from hostd.core.jobs import State
from hostd.daemon.admission.scheduler import Coordinator
from hostd.jobs.batch import Batch
from hostd.jobs.command import Environment

_JOBS_REPLAYED = 2000


class RetryRequest(Model):
    env: Environment | None = None
    memory: Size | None = None


class PlanningRoutes:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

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
        await self._coordinator.freshen()
        await self._coordinator.agenda.until_current()
        return web.json_response(self._coordinator.agenda.view())

    async def batch(self, request: web.Request) -> web.Response:
        batch = validated(Batch, await json_object(request))
        jobs = await self._coordinator.intake.submit_batch(batch.units, batch.assembly)
        await self._coordinator.freshen()
        shown = list(map(views.job, jobs))
        assembly = shown.pop() if batch.assembly else None
        return web.json_response(replies.Batch(units=shown, assembly=assembly), status=201)

    async def retry(self, request: web.Request) -> web.Response:
        asked, jobs = validated(RetryRequest, await json_object(request)), self._coordinator.jobs
        await self._coordinator.intake.retry(jobs.get(request.match_info["id"]), asked.env, asked.memory)
        await self._coordinator.freshen()
        return web.json_response(views.job(jobs.get(request.match_info["id"])))

    async def scenario(self, request: web.Request) -> web.Response:
        from hostd.simulator.history import PastJob, scenario_from_history

        coordinator, ledger = self._coordinator, self._coordinator.ledger()
        past = [
            PastJob(job, job.forecast[0] if job.forecast else None, job.deadline_at, job.after)
            for job in coordinator.jobs.newest(_JOBS_REPLAYED, None, State.FINISHED)
        ]
        requests_at = {name: coordinator.services.requests.of(name) for name in coordinator.services.keepers}
        scenario = scenario_from_history(past, ledger, coordinator.lenders.all(), requests_at)
        return web.json_response(scenario.model_dump())
