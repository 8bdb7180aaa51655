"""Keeping a streaming client's connection alive while its model starts, which can take ten minutes.

The first beat commits the reply to a status of 200, so a later failure goes to the client as an error in the stream.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from hostd.api.gateway.dialects import Dialect
from hostd.daemon.services.patience import Patience
from hostd.errors import HostdError

_GAP_S = 5.0
_BEATS_SKIPPED_WHILE_STALLED = 5  # a short `max_wait` can then still end in a 503


class Heartbeat:
    def __init__(self, request: web.Request, dialect: Dialect) -> None:
        self._request = request
        self._dialect = dialect
        self._beating: asyncio.Task[None] | None = None
        self.stream: web.StreamResponse | None = None  # once it has beaten

    @asynccontextmanager
    async def beating(self, patience: Patience) -> AsyncIterator[None]:
        self._beating = asyncio.create_task(self._keep_beating(patience))
        try:
            yield
        finally:
            self.stop()

    def stop(self) -> None:
        if self._beating:
            self._beating.cancel()

    async def fail(self, error: HostdError) -> web.StreamResponse:
        if self.stream is None:
            return self._dialect.refusal(error)
        with suppress(ConnectionError):
            await self.stream.write(self._dialect.in_stream(error))
        return self.stream

    async def _keep_beating(self, patience: Patience) -> None:
        for _ in range(_BEATS_SKIPPED_WHILE_STALLED + 1):
            await asyncio.sleep(_GAP_S)
            if not patience.is_stalled:
                break
        self.stream = web.StreamResponse(
            headers={"Content-Type": self._dialect.stream_type, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        )
        with suppress(ConnectionError):
            await self.stream.prepare(self._request)
            while True:
                await self.stream.write(self._dialect.filler)
                await asyncio.sleep(_GAP_S)
