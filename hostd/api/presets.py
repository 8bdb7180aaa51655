"""The route that lists presets and schedules. `POST /v1/jobs` runs a preset."""

from dataclasses import dataclass

from aiohttp import web

from hostd import replies
from hostd.api.access import Access
from hostd.api.route import Route
from hostd.daemon.jobs.presets import Presets


@dataclass(frozen=True)
class PresetRoutes:
    _presets: Presets

    def routes(self) -> list[Route]:
        return [Route("GET", "/v1/presets", self.listing, Access.TOKEN, "List presets and schedules", replies.Presets)]

    async def listing(self, request: web.Request) -> web.Response:
        return web.json_response(self._presets.view())
