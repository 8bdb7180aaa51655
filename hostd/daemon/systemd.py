"""Telling systemd that the daemon is ready, and that it is still alive."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

_PATIENCE_S = 30


class Notifier:
    """Does nothing outside a `Type=notify` unit."""

    def __init__(self) -> None:
        self._address = os.environ.get("NOTIFY_SOCKET")
        self._watchdog_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"):
            os.environ.pop(name, None)  # jobs must not speak for the daemon

    @property
    def is_heard(self) -> bool:
        return bool(self._address)

    def send(self, state: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
                manager.sendto(state.encode(), socket.MSG_DONTWAIT, address)

    async def feed_watchdog(self, is_alive: Callable[[], bool]) -> None:
        while self._watchdog_s:
            if is_alive():
                self.send("WATCHDOG=1")
            await asyncio.sleep(self._watchdog_s / 3)

    async def ask_for_patience(self) -> None:
        """Hold off the watchdog and the unit's stop timeout, until cancelled."""
        while True:
            self.send(f"WATCHDOG=1\nEXTEND_TIMEOUT_USEC={_PATIENCE_S * 1_000_000}")
            await asyncio.sleep(1)
