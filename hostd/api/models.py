"""The routes about models: whether one fits, and what `tune` found."""

from aiohttp import web

from hostd import replies
from hostd._validation import Model, Size
from hostd.api.access import Access
from hostd.api.bodies import json_object, validated
from hostd.api.route import Route
from hostd.core.claims import Claim
from hostd.daemon.coordinator import Coordinator
from hostd.loads.verdict import judge


class SizeQuestion(Model):
    memory: Size
    gpu_memory: Size = 0


class ModelRoutes:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def routes(self) -> list[Route]:
        return [Route("POST", "/v1/fit", self.fit, Access.TOKEN, "Say whether it fits", replies.Fit, (SizeQuestion,))]

    async def fit(self, request: web.Request) -> web.Response:
        asked = validated(SizeQuestion, await json_object(request))
        await self._coordinator.freshen()
        queue = [*self._coordinator.job_desk.waiters(), *self._coordinator.lease_desk.waiters()]
        return web.json_response(judge(Claim(asked.memory, asked.gpu_memory), self._coordinator.ledger(), queue))
