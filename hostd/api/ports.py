"""Listening on the daemon's socket, and on addresses from the config."""

import os
import socket
from pathlib import Path

from aiohttp import web

from hostd.config.addresses import Address
from hostd.errors import HostdError
from hostd.machine.network import join_host_port

SHUTDOWN_GRACE_S = 0.1


async def open_port(runner: web.AppRunner, address: Address, key: str) -> str:
    """Return the address as bound. `key` is where the config gives it."""
    try:
        await web.TCPSite(runner, *address).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        fix = f"set '{key}' in the config to another address, or to off"
        raise HostdError(f"cannot listen on {join_host_port(*address)}: {cause}; {fix}") from None
    return join_host_port(*runner.addresses[0][:2])


class OwnSocket:
    """`hostd.sock`. It stays open across reloads, so a caller then waits a moment and is not turned away."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._socket: socket.socket | None = None

    async def serve(self, runner: web.AppRunner) -> None:
        if self._socket is None:
            self._path.unlink(missing_ok=True)
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.bind(os.fspath(self._path))
            self._path.chmod(0o600)
        await web.SockSite(runner, self._socket.dup(), backlog=1024).start()

    def close(self) -> None:
        if self._socket:
            self._path.unlink(missing_ok=True)
            self._socket.close()
