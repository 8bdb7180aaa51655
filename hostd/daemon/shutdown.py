"""Telling a shutdown, which ends every job, from a stop of the daemon, which ends none.

systemd stops units side by side, so Docker and the owner's sessions may go long before the daemon's SIGTERM comes.
The daemon would take their ends for free memory, and start queued jobs. So it listens for logind's announcement,
which comes before anything is stopped.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from hostd.daemon.systemd import Notifier
from hostd.machine import logind
from hostd.machine.commands import CommandError, output_of

_ANSWER_TIMEOUT_S = 10.0
_CALLED_OFF_AFTER_S = 60.0


class Shutdown:
    """Says when the daemon must stop serving, and whether its jobs must end too. They never must outside a unit."""

    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier
        self._is_in_unit = notifier.is_heard and "INVOCATION_ID" in os.environ
        self._is_announced = False
        self._signalled = asyncio.Event()
        self.stopping = asyncio.Event()

    def stop_daemon(self) -> None:
        self._signalled.set()
        self.stopping.set()

    async def listen(self) -> None:
        """Set `stopping` when a shutdown is announced. With no bus, only the daemon's SIGTERM tells of one."""
        if self._is_in_unit and await logind.shutdown_announced():
            self._is_announced = True
            self.stopping.set()

    async def may_serve(self, stop_jobs: Callable[[], Awaitable[None]]) -> bool:
        """Call it while nothing is served. In a shutdown it stops the jobs, and waits for the daemon's SIGTERM."""
        if self.stopping.is_set() and (self._is_announced or await self._is_manager_stopping()):
            async with asyncio.TaskGroup() as tasks:
                patience = tasks.create_task(self._notifier.ask_for_patience())
                await stop_jobs()
                await self._until_signalled_or_called_off()  # were it to exit now, systemd would start it again
                patience.cancel()
        if self._signalled.is_set():
            return False
        self._is_announced = False
        self.stopping.clear()
        return True

    async def _is_manager_stopping(self) -> bool:
        """The owner's manager also ends at a logout without lingering, and then kills all that is left in its units."""
        scope = "--user" if "MANAGERPID" in os.environ else "--system"
        return self._is_in_unit and bool(await _is_stopping(scope))

    async def _until_signalled_or_called_off(self) -> None:
        while not self._signalled.is_set():
            try:
                await asyncio.wait_for(self._signalled.wait(), _CALLED_OFF_AFTER_S)
            except TimeoutError:
                if await _is_stopping("--system") is False:
                    return


async def _is_stopping(scope: str) -> bool | None:
    """None if the manager does not answer."""
    with suppress(CommandError):
        command = ["systemctl", scope, "show", "--property=SystemState"]
        return (await output_of(command, _ANSWER_TIMEOUT_S)).strip() == b"SystemState=stopping"
    return None
