"""The route that wakes a service, and says whose work has its memory."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Annotated, Self, cast

from aiohttp import web
from pydantic import Field, StrictBool, model_validator

from hostd import replies
from hostd._validation import Duration, Model
from hostd.api import views
from hostd.api.access import Access
from hostd.api.bodies import json_object, validated
from hostd.api.route import Route
from hostd.core.jobs import Job
from hostd.core.services import IN_QUEUE, Phase
from hostd.daemon.admission.queue import Queue
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.services.controller import ServiceController
from hostd.daemon.services.registry import ServiceRegistry
from hostd.planner.recalls import Holder, Recall, recall
from hostd.planner.snapshot import Snapshot

_DECISION_PATIENCE_S = 5.0
_USUAL_KEEP_S, _LONGEST_KEEP_S = 3600, 30 * 86400


class WakeRequest(Model):
    now: StrictBool = False
    duration: Annotated[Duration, Field(gt=0, le=_LONGEST_KEEP_S)] = _USUAL_KEEP_S  # for which it is then kept

    @model_validator(mode="after")
    def _keeps_only_with_now(self) -> Self:
        if "duration" in self.model_fields_set and not self.now:
            raise ValueError("a duration is only for a wake with now; add that")
        return self


@dataclass(frozen=True)
class WakeRoutes:
    _services: ServiceRegistry
    _jobs: JobTable
    _queue: Queue
    _snapshot: Callable[[], Snapshot]

    def routes(self) -> list[Route]:
        path, summary = "/v1/services/{name}/wake", "Begin to wake a service"
        return [Route("POST", path, self.wake, Access.TOKEN, summary, replies.Wake, (WakeRequest,), status=202)]

    async def wake(self, request: web.Request) -> web.Response:
        controller = self._services.controller(request.match_info["name"], "wake")
        asked, found = validated(WakeRequest, await json_object(request)), Recall()
        if asked.now:
            found = await self._wake_now(controller, asked.duration)
        else:
            controller.command("wake")
            await self._queue.until_decided()
        reply = replies.Wake(
            **views.service(controller.service, self._snapshot().ledger),
            interrupted=list(map(_borrower, found.interrupted)),
            awaited=list(map(_borrower, found.awaited)),
        )
        return web.json_response(reply, status=202)

    async def _wake_now(self, controller: ServiceController, keep_s: float) -> Recall:
        running = self._jobs.running
        controller.wake_now(keep_s)
        with suppress(TimeoutError):
            async with asyncio.timeout(_DECISION_PATIENCE_S):
                await self._queue.next_round()
                while _is_undecided(controller):
                    await self._queue.next_round()
        found = recall(self._snapshot(), controller.name)
        # A job that saves quickly has no memory left to give, so the planner no longer names it.
        named = {each.job_id for each in found.interrupted}
        others = (job for job in running if job.id not in named and self._has_given_way(job))
        gone = [Holder(job.id, job.name, time.time(), is_guess=False) for job in others]
        return Recall((*gone, *found.interrupted), found.awaited)

    def _has_given_way(self, before: Job) -> bool:
        job = self._jobs.unfinished.get(before.id)
        if job is None:
            return False
        return job.interruptions > before.interruptions or (job.stopping is not None and before.stopping is None)


def _is_undecided(controller: ServiceController) -> bool:
    """Whether its start has yet to get a grant or a reason."""
    service = controller.service
    return service.phase in (*IN_QUEUE, Phase.UNDOING) and not (service.reason or service.detail)


def _borrower(holder: Holder) -> replies.Borrower:
    return cast(replies.Borrower, asdict(holder))
