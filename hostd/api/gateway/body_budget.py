"""Reading requests' bodies within a limit on each, and on all that the daemon holds at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from hostd.api.gateway.body import Body
from hostd.api.gateway.errors import BodyTooLargeError, MalformedError, UnavailableError
from hostd.config.limits import LimitsConfig
from hostd.core.units import format_size

_SMALL_BYTES = 64 * 1024  # no more than a connection's own buffers, so such a body is not counted
_LONGEST_WAIT_S = 300.0
_LONGEST_SILENCE_S = 60.0


class BodyBudget:
    """A body that would pass the total is left unread until there is room. Its sender waits meanwhile."""

    def __init__(self, limits: LimitsConfig) -> None:
        self._each_bytes = min(limits.request_body, limits.request_bodies)
        self._left_bytes = limits.request_bodies
        self._was_given_back = asyncio.Event()

    @asynccontextmanager
    async def read(self, request: web.Request) -> AsyncIterator[Body]:
        most_bytes = request.content_length or (self._each_bytes if request.body_exists else 0)
        self._check(most_bytes)
        held_bytes = 0

        def keep_only(size_bytes: int = 0) -> None:
            nonlocal held_bytes
            if size_bytes < held_bytes:
                self._left_bytes, held_bytes = self._left_bytes + held_bytes - size_bytes, size_bytes
                self._was_given_back.set()
                self._was_given_back.clear()

        try:
            data = bytearray()
            while piece := await self._next_piece(request):
                data += piece
                self._check(len(data))
                if len(data) > _SMALL_BYTES and not held_bytes:
                    await self._take(most_bytes)
                    held_bytes = most_bytes
            keep_only(len(data))
            arguments = data, request.headers.get("Content-Type", ""), keep_only
            body = await asyncio.to_thread(Body, *arguments) if held_bytes else Body(*arguments)
            del data, arguments  # so that the body can let go of it
            yield body
        finally:
            keep_only()

    def _check(self, size_bytes: int) -> None:
        if size_bytes > self._each_bytes:
            limit = format_size(self._each_bytes)
            raise BodyTooLargeError(f"the body is over {limit}; send less, or raise limits.request_body")

    async def _next_piece(self, request: web.Request) -> bytes:
        try:
            async with asyncio.timeout(_LONGEST_SILENCE_S):
                return await request.content.readany()
        except (TimeoutError, web.RequestPayloadError):
            raise MalformedError("the body stopped before its end; send it again") from None

    async def _take(self, size_bytes: int) -> None:
        try:
            async with asyncio.timeout(_LONGEST_WAIT_S):
                while size_bytes > self._left_bytes:
                    await self._was_given_back.wait()
        except TimeoutError:
            raise UnavailableError("other large requests fill limits.request_bodies; try again, or raise it") from None
        self._left_bytes -= size_bytes
