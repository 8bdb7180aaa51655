"""The route that tests the config's `notify`."""

from dataclasses import dataclass

from aiohttp import web

from hostd import replies
from hostd.api.access import Access
from hostd.api.route import Route
from hostd.daemon.notices.notices import Notices


@dataclass(frozen=True)
class NoticeRoutes:
    _notices: Notices

    def routes(self) -> list[Route]:
        return [Route("POST", "/v1/notify/test", self.test, Access.SOCKET, "Send a test notice", replies.Deliveries)]

    async def test(self, request: web.Request) -> web.Response:
        problems = await self._notices.send_test()
        deliveries = [replies.Delivery(receiver=name, problem=problem) for name, problem in problems.items()]
        return web.json_response(replies.Deliveries(deliveries=deliveries))
