"""Passing one request to a server, and its reply back, each piece as it comes."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from hostd.api.gateway.body import Body
from hostd.api.gateway.entry import is_own_origin
from hostd.api.gateway.heartbeat import Heartbeat
from hostd.servers.server import Server, ServiceError

_HOP_BY_HOP = (
    *("Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization"),
    *("TE", "Trailer", "Transfer-Encoding", "Upgrade"),
)
_HANDSHAKE = ("Sec-WebSocket-Key", "Sec-WebSocket-Version", "Sec-WebSocket-Extensions", "Sec-WebSocket-Protocol")
_KEEP_ALIVE_S = 2.0  # less than the servers' own five, so that no request is sent as its connection closes
_CONNECT_TIMEOUT_S = 10.0
_QUOTED_BYTES = 2000

_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class Relay:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def close(self) -> None:
        await self._session.close()

    async def forward(
        self, request: web.Request, server: Server, body: Body | None, heartbeat: Heartbeat | None, *, has_token: bool
    ) -> web.StreamResponse:
        url, headers = URL(server.url + request.raw_path, encoded=True), _headers_for(request, server, has_token)
        if heartbeat and heartbeat.stream is None:
            heartbeat.stop()  # so that the server's own status gets through
        elif heartbeat:
            headers["Accept-Encoding"] = "identity"
        sent: object
        try:
            if request.headers.get("Upgrade", "").lower() == "websocket":
                return await self._join_sockets(request, url, headers, server)
            if body and body.data:
                sent, size_bytes = body.to_send()
                headers["Content-Length"] = str(size_bytes)
            else:  # a body that came with the headers goes out in one piece
                sent = (await request.read() or None) if request.content.is_eof() else request.content
            reply = await self._session.request(
                request.method, url, headers=headers, data=sent, allow_redirects=False, ssl=server.checks_certificate
            )
        except aiohttp.WSServerHandshakeError as refusal:
            return web.Response(status=refusal.status)
        except (aiohttp.ClientError, TimeoutError):
            raise ServiceError(f"{server.url} does not answer") from None
        async with reply:
            if heartbeat and heartbeat.stream is not None:
                heartbeat.stop()
                await _check_fits(reply, heartbeat.stream)
                return await _pass_back(request, reply, heartbeat.stream)
            response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=_without(reply.headers))
            if response.headers.get("Location", "").startswith(server.url + "/"):
                response.headers["Location"] = response.headers["Location"].removeprefix(server.url)
            return await _pass_back(request, reply, response)

    async def _join_sockets(
        self, request: web.Request, url: URL, headers: CIMultiDict[str], server: Server
    ) -> web.StreamResponse:
        offered = [each.strip() for each in request.headers.get("Sec-WebSocket-Protocol", "").split(",") if each]
        async with self._session.ws_connect(
            url, headers=headers, protocols=offered, max_msg_size=0, ssl=server.checks_certificate
        ) as server_side:
            caller_side = web.WebSocketResponse(
                protocols=[server_side.protocol] if server_side.protocol else [], max_msg_size=0, compress=False
            )
            await caller_side.prepare(request)
            await asyncio.gather(_pump(caller_side, server_side), _pump(server_side, caller_side))
        return caller_side


def _headers_for(request: web.Request, server: Server, has_token: bool) -> CIMultiDict[str]:
    headers = _without(request.headers, "Host", "Expect", *_HANDSHAKE)
    if is_own_origin(request):  # the server's own page, which it would not know by the gateway's port
        headers["Origin"] = str(URL(server.url).origin())
    if has_token:  # it stands in for the server's key, which a caller with neither never gets the use of
        headers = _without(headers, "Authorization", "X-Api-Key")
        if key := server.api_key():
            headers["Authorization"] = f"Bearer {key}"
    return headers


async def _check_fits(reply: aiohttp.ClientResponse, stream: web.StreamResponse) -> None:
    """The caller has been told that all is well, so it would take the server's refusal for an empty answer."""
    is_no_event = reply.content_type == "application/json" and stream.content_type == "text/event-stream"
    if reply.status >= HTTPStatus.MULTIPLE_CHOICES or is_no_event:
        said = b""
        with suppress(aiohttp.ClientError):
            said = await reply.content.read(_QUOTED_BYTES)
        raise ServiceError(f"it answered {reply.status} in place of a stream: {said.decode(errors='replace').strip()}")


async def _pass_back(
    request: web.Request, reply: aiohttp.ClientResponse, response: web.StreamResponse
) -> web.StreamResponse:
    try:
        await response.prepare(request)
        async for piece in reply.content.iter_any():
            await response.write(piece)
    except (aiohttp.ClientError, ConnectionError):
        if request.transport:
            request.transport.close()  # so that half a reply does not pass for a whole one
    return response


async def _pump(source: _Socket, sink: _Socket) -> None:
    try:
        async for message in source:
            if message.type is aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
    except ConnectionError:
        pass  # the other pump closes `source`
    is_sendable = source.close_code not in (None, 0, 1005, aiohttp.WSCloseCode.ABNORMAL_CLOSURE)
    await sink.close(code=source.close_code or 0 if is_sendable else aiohttp.WSCloseCode.GOING_AWAY)


def _without(headers: Mapping[str, str], *names: str) -> CIMultiDict[str]:
    listed = (each.strip() for each in headers.get("Connection", "").split(","))
    kept = CIMultiDict(headers)
    for name in (*_HOP_BY_HOP, *listed, *names):
        kept.popall(name, None)
    return kept
