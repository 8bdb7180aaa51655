"""The routes about models: whether one fits, and what `tune` found."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from pydantic import Field

from hostd import replies
from hostd._paths import StateDir
from hostd._validation import Model, Size
from hostd.api.access import Access, caller_pid, require_socket
from hostd.api.bodies import json_object, validated
from hostd.api.route import Route
from hostd.core.claims import Claim
from hostd.daemon.admission.fit import judge
from hostd.daemon.admission.model_fit import judge_model
from hostd.daemon.admission.queue import Queue
from hostd.daemon.leases.table import LeaseTable
from hostd.jobs.kind import AbsolutePath
from hostd.jobs.model_fields import ContextLength, ModelName, ModelPlace
from hostd.models.readahead.storage import Storage
from hostd.models.readahead.windows import Tunings
from hostd.planner.snapshot import Snapshot


class SizeQuestion(Model):
    memory: Size
    gpu_memory: Size = 0


class _AboutAModel(ModelPlace):
    model: ModelName
    cwd: AbsolutePath = Field(default_factory=lambda: str(Path.home()))


class ModelQuestion(_AboutAModel):
    context: ContextLength | None = None


class TuningRequest(_AboutAModel):
    window: Size


@dataclass(frozen=True)
class ModelRoutes:
    _storage: Storage
    _queue: Queue
    _snapshot: Callable[[], Snapshot]
    _leases: LeaseTable
    _state: StateDir

    def routes(self) -> list[Route]:
        questions, tunings = (SizeQuestion, ModelQuestion), "/v1/tunings"
        return [
            Route(
                "POST",
                "/v1/fit",
                self.fit,
                Access.TOKEN,
                "Say if it fits",
                replies.Fit,
                questions,
                changes_nothing=True,
            ),
            Route("GET", tunings, self.tunings, Access.TOKEN, "List the tuned mounts", replies.Tunings),
            Route("POST", tunings, self.tune, Access.SOCKET, "Save a mount's window", replies.Tuning, (TuningRequest,)),
        ]

    async def fit(self, request: web.Request) -> web.Response:
        body, parent_id = await json_object(request), self._leases.parent_for(caller_pid(request))
        if "model" not in body:
            size = validated(SizeQuestion, body)
            await self._queue.until_decided()
            return web.json_response(judge(Claim(size.memory, size.gpu_memory), self._snapshot(), parent_id))
        require_socket(request, "name a model")
        asked = validated(ModelQuestion, body)
        weights = await self._storage.find(asked.query(asked.model, asked.cwd))
        await self._queue.until_decided()
        return web.json_response(judge_model(weights, asked.context, self._snapshot(), parent_id))

    async def tunings(self, request: web.Request) -> web.Response:
        return web.json_response(replies.Tunings(tunings=Tunings(self._state.tunings).all()))

    async def tune(self, request: web.Request) -> web.Response:
        asked = validated(TuningRequest, await json_object(request))
        query = asked.query(asked.model, asked.cwd)
        return web.json_response(await self._storage.save_tuning(query, asked.window))
