"""Who may do what. The socket is the owner; a token may do only what runs nothing of the caller's choosing."""

import secrets
import socket
import struct
from collections.abc import Awaitable, Callable
from enum import Enum, auto

from aiohttp import web
from aiohttp.typedefs import Middleware

from hostd.core.leases import ProcessId
from hostd.errors import ForbiddenError, InvalidRequestError, UnauthorizedError
from hostd.machine import procfs

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_CREDENTIALS = struct.Struct("iII")


class Access(Enum):
    ANYONE = auto()
    TOKEN = auto()
    SOCKET = auto()


def guard(token: str, access_by_handler: dict[Handler, Access]) -> Middleware:
    expected = token.encode()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        access = access_by_handler.get(request.match_info.handler, Access.TOKEN)  # unknown routes tell nothing
        if access is not Access.ANYONE and not is_on_socket(request):
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(errors="replace"), expected):
                raise UnauthorizedError("send 'Authorization: Bearer TOKEN'; 'hostd token' prints the token")
        if access is Access.SOCKET:
            require_socket(request, "use this route")
        return await handler(request)

    return check


def is_on_socket(request: web.Request) -> bool:
    connection = request.get_extra_info("socket")
    return connection is not None and connection.family == socket.AF_UNIX


def require_socket(request: web.Request, action: str) -> None:
    if not is_on_socket(request):
        raise ForbiddenError(f"a token may not {action}; do that on the box itself, through hostd.sock")


def caller_pid(request: web.Request) -> int | None:
    """Return the calling process as the kernel knows it, which holds for a caller in a container too."""
    if not is_on_socket(request):
        return None
    credentials = request.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(credentials)[0] or None


def live_process(pid: int | None) -> ProcessId:
    process = procfs.identify(pid) if pid else None
    if process is None:
        raise InvalidRequestError(f"there is no process {pid or 'for the caller'} that the daemon can see")
    return process
