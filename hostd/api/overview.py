"""The routes that report on the whole box: health, status, events, history and metrics."""

import asyncio
import json
from contextlib import nullcontext, suppress

from aiohttp import web

from hostd import replies
from hostd._validation import Model
from hostd.api import views
from hostd.api.access import Access
from hostd.api.bodies import validated
from hostd.api.counters import Tally
from hostd.api.history import MemoryHistory
from hostd.api.route import Route
from hostd.api.status import status
from hostd.api.status_feed import StatusFeed
from hostd.daemon.admission.scheduler import Coordinator
from hostd.daemon.events import Listener
from hostd.errors import DaemonUnreachableError
from hostd.replies import Event

_KEEP_ALIVE_S = 15.0


class EventsQuery(Model):
    job: str | None = None
    status: bool = False


class OverviewRoutes:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self.listen: str | None = None
        self._feed = StatusFeed(coordinator.events, lambda: status(coordinator, self.listen))
        self._history = MemoryHistory(coordinator.store, coordinator.ledger)
        self._tally = Tally(coordinator.events)

    async def run(self) -> None:
        await asyncio.gather(self._feed.run(), self._history.run())

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/healthz", self.health, Access.ANYONE, "Say that the daemon is alive", replies.Health),
            Route("GET", "/v1/status", self.status, Access.TOKEN, "Show who holds the memory", replies.Status),
            Route(
                "GET", "/v1/events", self.events, Access.TOKEN, "Follow changes", "text/event-stream", query=EventsQuery
            ),
            Route("GET", "/v1/history", self.history, Access.TOKEN, "Show the last day of memory", replies.History),
            Route("GET", "/metrics", self.metrics, Access.TOKEN, "Report to Prometheus", "text/plain"),
        ]

    async def health(self, request: web.Request) -> web.Response:
        if not self._coordinator.is_alive:
            raise DaemonUnreachableError("the coordinator has stalled; restart hostd")
        return web.json_response(replies.Health(status="ok"))

    async def status(self, request: web.Request) -> web.Response:
        await self._coordinator.freshen(with_services=True)
        return web.json_response(status(self._coordinator, self.listen))

    async def history(self, request: web.Request) -> web.Response:
        return web.json_response(replies.History(samples=self._history.samples()))

    async def metrics(self, request: web.Request) -> web.Response:
        from hostd.api.metrics import MEDIA_TYPE, Scrape  # a box that nobody scrapes need not hold the library

        unfinished = list(map(views.job, self._coordinator.jobs.unfinished.values()))
        scrape = Scrape(status(self._coordinator, self.listen), unfinished, self._tally)
        return web.Response(body=scrape.text(), headers={"Content-Type": MEDIA_TYPE})

    async def events(self, request: web.Request) -> web.StreamResponse:
        query = validated(EventsQuery, request.query)
        job = self._coordinator.jobs.get(query.job) if query.job else None
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with (
            self._coordinator.events.listen(job.id if job else None) as listener,
            self._feed.feeding(listener) if query.status else nullcontext(),
            suppress(ConnectionError),
        ):
            if job:  # its present state first, so that a listener misses nothing by coming late
                listener.tell(Event(type="job", data=dict(views.job(job))))
            await response.prepare(request)
            while message := await _next_message(listener):
                await response.write(message)
        return response


async def _next_message(listener: Listener) -> bytes | None:
    try:
        async with asyncio.timeout(_KEEP_ALIVE_S):
            event = await listener.next()
    except TimeoutError:
        return b": still here\n\n"
    return f"event: {event['type']}\ndata: {json.dumps(event['data'])}\n\n".encode() if event else None
