"""The route that says what starting each service would displace."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from aiohttp import web

from hostd import replies
from hostd.api.access import Access
from hostd.api.route import Route
from hostd.daemon.services.previews import StartPreview, preview_all
from hostd.planner.snapshot import Snapshot


@dataclass(frozen=True)
class ServiceFitRoutes:
    _previews: Collection[StartPreview]
    _snapshot: Callable[[], Snapshot]

    def routes(self) -> list[Route]:
        summary = "Say what starting each service would displace"
        return [Route("GET", "/v1/fit/services", self.fits, Access.TOKEN, summary, replies.ServiceFits)]

    async def fits(self, request: web.Request) -> web.Response:
        return web.json_response(replies.ServiceFits(fits=await preview_all(self._previews, self._snapshot)))
