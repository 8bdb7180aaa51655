"""HTTP to the daemon, with the standard library alone: aiohttp would triple the time that a command takes to start."""

import http.client
import json
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlencode, urlsplit

from hostd import errors
from hostd._paths import StateDir
from hostd.replies import VERSION_HEADER

_TIMEOUT_S = 60.0  # longer than the gap between the daemon's keep-alive lines
_ERRORS = {
    each.code: each for each in vars(errors).values() if isinstance(each, type) and issubclass(each, errors.HostdError)
}


class _SocketConnection(http.client.HTTPConnection):
    def __init__(self, path: Path, timeout_s: float | None) -> None:
        super().__init__("hostd", timeout=timeout_s)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(self._path))  # before the timeout is set, which would turn a full backlog into an error
        self.sock.settimeout(self.timeout)


class Transport:
    on_version: ClassVar[Callable[[str | None], None] | None] = None  # told the local daemon's, with each reply

    def __init__(self, state: StateDir, url: str | None = None, token: str | None = None) -> None:
        self._state = state
        self._url = urlsplit(url if "//" in url else f"http://{url}") if url else None
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})

    def call(self, method: str, path: str, fields: Mapping[str, Any] | None = None, *, may_block: bool = False) -> Any:
        with self.open(method, path, fields, may_block=may_block) as response:
            return json.loads(response.read() or b"null")

    @contextmanager
    def open(
        self, method: str, path: str, fields: Mapping[str, Any] | None = None, *, may_block: bool = False
    ) -> Iterator[http.client.HTTPResponse]:
        """Send `fields`, less those that are None: as the query of a GET, or else as the body."""
        given = {name: value for name, value in (fields or {}).items() if value is not None}
        is_query = method == "GET"
        target, body = (f"{path}?{urlencode(given, errors='replace')}", None) if is_query else (path, json.dumps(given))
        try:
            with closing(self._connect(None if may_block else _TIMEOUT_S)) as connection:
                connection.request(method, target, body, self._headers)
                response = connection.getresponse()
                if Transport.on_version and self._url is None:
                    Transport.on_version(response.getheader(VERSION_HEADER))
                if response.status >= http.HTTPStatus.BAD_REQUEST:
                    raise error_from(response.status, response.read())
                yield response
        except (OSError, http.client.HTTPException) as error:
            raise unreachable(self._url.netloc if self._url else self._state.socket, error) from error

    def _connect(self, timeout_s: float | None) -> http.client.HTTPConnection:
        if self._url is None:
            return _SocketConnection(self._state.socket, timeout_s)
        connection = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        return connection(self._url.netloc, timeout=timeout_s)


def error_from(status: int, body: bytes) -> errors.HostdError:
    try:
        problem = json.loads(body)
        return _ERRORS.get(problem["code"], errors.HostdError)(problem["detail"], problem.get("reason"))
    except (ValueError, KeyError, TypeError):
        return errors.HostdError(f"something other than hostd answered, with HTTP {status}; check the address")


def unreachable(address: object, error: Exception) -> errors.DaemonUnreachableError:
    cause = getattr(error, "strerror", None) or "the connection broke"
    if isinstance(error, PermissionError):
        return errors.DaemonUnreachableError(
            f"cannot open {address}: {cause}; run this as the user who runs the daemon"
        )
    return errors.DaemonUnreachableError(
        f"no daemon answers at {address} ({cause}); start one with 'hostd serve', or for good with 'hostd setup'"
    )
