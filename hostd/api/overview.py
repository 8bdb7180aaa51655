"""The routes that report on the whole box: health, status, events, history and metrics."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from aiohttp import web
from pydantic import Field

from hostd import replies
from hostd._validation import Model
from hostd.api.access import Access
from hostd.api.bodies import validated
from hostd.api.counters import Counters
from hostd.api.history import BoxHistory
from hostd.api.job_views import JobViews
from hostd.api.listeners import Listener, Listeners, message
from hostd.api.route import Route
from hostd.api.status import StatusReport
from hostd.api.status_feed import StatusFeed
from hostd.daemon.admission.queue import Queue
from hostd.daemon.jobs.table import JobTable
from hostd.errors import DaemonUnreachableError
from hostd.servers.watch import ServerWatch


class EventsQuery(Model):
    job: str | None = None
    status: bool = False
    keep_alive: int = Field(15, ge=1, le=300, description="The longest silence, in seconds.")


@dataclass(frozen=True)
class OverviewRoutes:
    _status: StatusReport
    _feed: StatusFeed
    _history: BoxHistory
    _counters: Counters
    _listeners: Listeners
    _jobs: JobTable
    _views: JobViews
    _queue: Queue
    _watch: ServerWatch
    _is_alive: Callable[[], bool]

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/healthz", self.health, Access.ANYONE, "Say that the daemon is alive", replies.Health),
            Route("GET", "/v1/status", self.status, Access.TOKEN, "Show who holds the memory", replies.Status),
            Route(
                "GET", "/v1/events", self.events, Access.TOKEN, "Follow changes", "text/event-stream", query=EventsQuery
            ),
            Route("GET", "/v1/history", self.history, Access.TOKEN, "Show the last day", replies.History),
            Route("GET", "/metrics", self.metrics, Access.TOKEN, "Report to Prometheus", "text/plain"),
        ]

    async def health(self, request: web.Request) -> web.Response:
        if not self._is_alive():
            raise DaemonUnreachableError("the scheduler has stalled; restart hostd")
        return web.json_response(replies.Health(status="ok"))

    async def status(self, request: web.Request) -> web.Response:
        await self._queue.until_decided(then=self._watch.refresh)
        return web.json_response(self._status.read())

    async def history(self, request: web.Request) -> web.Response:
        return web.json_response(self._history.read())

    async def metrics(self, request: web.Request) -> web.Response:
        from hostd.api.metrics import MEDIA_TYPE, Scrape  # a box that nobody scrapes need not hold the library

        unfinished = list(map(self._views.as_published, self._jobs.unfinished.values()))
        scrape = Scrape(self._status.read(), unfinished, self._counters)
        return web.Response(body=scrape.text(), headers={"Content-Type": MEDIA_TYPE})

    async def events(self, request: web.Request) -> web.StreamResponse:
        query = validated(EventsQuery, request.query)
        job = self._jobs.get(query.job) if query.job else None
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with (
            self._listeners.listen(job.id if job else None) as listener,
            self._feed.feeding(listener) if query.status else nullcontext(),
            suppress(ConnectionError),
        ):
            if job:  # its present state first, so that a listener misses nothing by coming late
                listener.tell(message("job", self._views.one(job.id)), job.id)
            await response.prepare(request)
            while chunk := await _next_chunk(listener, query.keep_alive):
                await response.write(chunk)
        return response


async def _next_chunk(listener: Listener, keep_alive_s: float) -> bytes | None:
    try:
        async with asyncio.timeout(keep_alive_s):
            return await listener.next()
    except TimeoutError:
        return b": still here\n\n"
