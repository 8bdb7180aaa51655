"""The routes about models: whether one fits, and what `tune` found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from aiohttp import web
from pydantic import Field, StrictBool

from hostd import replies
from hostd._paths import StateDir
from hostd._validation import Model, Size, Text
from hostd.api.access import Access, caller_pid, require_socket
from hostd.api.bodies import json_object, validated
from hostd.api.route import Route
from hostd.core.claims import Claim
from hostd.daemon.admission.fit import judge
from hostd.daemon.admission.model_fit import judge_model
from hostd.daemon.admission.queue import Queue
from hostd.daemon.admission.together import judge_together
from hostd.daemon.leases.table import LeaseTable
from hostd.errors import InvalidRequestError
from hostd.jobs.kind import AbsolutePath
from hostd.jobs.model_fields import ContextLength, ModelName, ModelPlace
from hostd.models.hub_helper import HubHelper
from hostd.models.model import Weights
from hostd.models.readahead.storage import Storage
from hostd.models.readahead.windows import Tunings
from hostd.models.stores import stores_in
from hostd.planner.snapshot import Snapshot
from hostd.servers.protocol import Wish

_MOST_MODELS = 10  # every combination of them is tried


class SizeQuestion(Model):
    memory: Size
    gpu_memory: Size = 0


class _AboutAModel(ModelPlace):
    model: ModelName
    cwd: AbsolutePath = Field(default_factory=lambda: str(Path.home()))


class ModelQuestion(_AboutAModel):
    context: ContextLength | None = None
    parallel: Annotated[int, Field(ge=1, le=4096, strict=True)] | None = None
    kv_type: Annotated[Text, Field(max_length=32)] | None = None
    local_only: StrictBool = False  # do not ask Hugging Face about a model that is not on this box
    hub: dict[str, Text] = Field(default_factory=dict)  # the caller's HF_TOKEN, HF_ENDPOINT and the like


class ModelsQuestion(Model):
    models: list[ModelQuestion] = Field(min_length=1, max_length=_MOST_MODELS)


class TuningRequest(_AboutAModel):
    window: Size


@dataclass(frozen=True)
class ModelRoutes:
    _storage: Storage
    _queue: Queue
    _snapshot: Callable[[], Snapshot]
    _leases: LeaseTable
    _state: StateDir
    _hub: HubHelper = field(default_factory=HubHelper)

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
            Route(
                "POST",
                "/v1/fit/together",
                self.fit_together,
                Access.SOCKET,
                "Say which models fit together",
                replies.Fits,
                (ModelsQuestion,),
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
        [fit] = await self._judged([validated(ModelQuestion, body)], parent_id)
        return web.json_response(fit)

    async def fit_together(self, request: web.Request) -> web.Response:
        asked = validated(ModelsQuestion, await json_object(request))
        fits = await self._judged(asked.models, self._leases.parent_for(caller_pid(request)))
        return web.json_response(judge_together(fits, self._snapshot()))

    async def _judged(self, questions: Sequence[ModelQuestion], parent_id: str | None) -> list[replies.Fit]:
        found = [await self._find(each) for each in questions]
        await self._queue.until_decided()
        snapshot = self._snapshot()
        return [
            judge_model(
                weights,
                Wish(asked.context, asked.parallel, asked.kv_type),
                snapshot,
                parent_id,
                stores_in(asked.stores),
            )
            for asked, weights in zip(questions, found, strict=True)
        ]

    async def _find(self, asked: ModelQuestion) -> Weights:
        query = asked.query(asked.model, asked.cwd)
        try:
            return await self._storage.find(query)
        except InvalidRequestError:
            if not asked.local_only and (weights := await self._hub.find(query, asked.hub)):
                return weights
            raise

    async def tunings(self, request: web.Request) -> web.Response:
        return web.json_response(replies.Tunings(tunings=Tunings(self._state.tunings).all()))

    async def tune(self, request: web.Request) -> web.Response:
        asked = validated(TuningRequest, await json_object(request))
        query = asked.query(asked.model, asked.cwd)
        return web.json_response(await self._storage.save_tuning(query, asked.window))
