"""Who may do what. The socket is the owner; a token may do only what runs nothing of the caller's choosing."""

import socket
import struct
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from aiohttp import web

from hostd.api.token_table import Token, TokenTable
from hostd.core.leases import ProcessId
from hostd.errors import ForbiddenError, InvalidRequestError, UnauthorizedError
from hostd.machine import procfs

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_CREDENTIALS = struct.Struct("iII")


class Access(Enum):
    ANYONE = auto()
    TOKEN = auto()
    SOCKET = auto()


def bearer(request: web.Request, tokens: TokenTable) -> Token | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return tokens.look_up(secret.strip()) if scheme.lower() == "bearer" else None


@contextmanager
def authorised(request: web.Request, tokens: TokenTable, *, is_reading: bool) -> Iterator[None]:
    """Raise unless the request's token allows it. Inside the block, revoking that token cancels the request."""
    token = bearer(request, tokens)
    if token is None:
        raise UnauthorizedError("send 'Authorization: Bearer TOKEN' with a token in force; 'hostd token' prints one")
    if token.is_read_only and not is_reading:
        raise ForbiddenError(f"the token {token.name!r} is read-only; 'hostd token create' makes one that is not")
    with tokens.in_use(token):
        yield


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
