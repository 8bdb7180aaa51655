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
        self._inode: int | None = None
        self._site: web.SockSite | None = None

    @property
    def is_in_place(self) -> bool:
        return self._path.exists() and self._path.stat().st_ino == self._inode

    async def serve(self, runner: web.AppRunner) -> None:
        """Bind it anew if its file is gone. Callers that are connected stay so."""
        if self._socket is None or not self.is_in_place:
            self.close()
            self._path.unlink(missing_ok=True)
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.bind(os.fspath(self._path))
            self._path.chmod(0o600)
        earlier, self._site = self._site, web.SockSite(runner, self._socket.dup(), backlog=1024)
        await self._site.start()
        self._inode = self._path.stat().st_ino
        if earlier and earlier in runner.sites:
            await earlier.stop()

    def close(self) -> None:
        if self.is_in_place:
            self._path.unlink(missing_ok=True)
        if self._socket:
            self._socket.close()
        self._socket = self._inode = None
