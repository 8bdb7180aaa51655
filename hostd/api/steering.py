"""The routes by which the owner steers a job that exists: changing it while it waits, and interrupting it."""

import time
from dataclasses import dataclass
from typing import Annotated

from aiohttp import web
from pydantic import Field

from hostd import replies
from hostd._validation import Duration, Model
from hostd.api.access import Access, require_socket
from hostd.api.bodies import json_object, validated
from hostd.api.job_views import JobViews
from hostd.api.route import Route
from hostd.daemon.jobs.changes import JobChange, JobChanges
from hostd.daemon.jobs.supervisor import Supervisor

_LONGEST_HOLD_S = 365 * 86400


class InterruptRequest(Model):
    duration: Annotated[Duration, Field(le=_LONGEST_HOLD_S)] = 0  # for which it may not start again


@dataclass(frozen=True)
class SteeringRoutes:
    _changes: JobChanges
    _supervisor: Supervisor
    _views: JobViews

    def routes(self) -> list[Route]:
        one, job = "/v1/jobs/{id}", replies.Job
        return [
            Route("PATCH", one, self.change, Access.TOKEN, "Change a queued job", job, (JobChange,)),
            Route(
                "POST",
                f"{one}/interrupt",
                self.interrupt,
                Access.SOCKET,
                "Have a preemptible job save its work, and queue it again",
                job,
                (InterruptRequest,),
                status=202,
            ),
        ]

    async def change(self, request: web.Request) -> web.Response:
        change, job_id = validated(JobChange, await json_object(request)), request.match_info["id"]
        if change.model_fields_set - {"priority"}:
            require_socket(request, "change more of a job than its priority")
        # Until its round, the job would show a reason that may no longer hold.
        return web.json_response(await self._views.decided(self._changes.apply(job_id, change), is_patient=True))

    async def interrupt(self, request: web.Request) -> web.Response:
        asked, job_id = validated(InterruptRequest, await json_object(request)), request.match_info["id"]
        earliest_at = time.time() + asked.duration if asked.duration else None
        self._supervisor.interrupt(job_id, "interrupted by its owner", earliest_at)
        return web.json_response(await self._views.decided(job_id), status=202)
