"""The daemon's end of the reader process. Nothing here blocks."""

import asyncio
import json
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from hostd._paths import StateDir
from hostd.config.storage import StorageConfig
from hostd.errors import HostdError, InvalidRequestError
from hostd.machine.threads import start_daemon_thread
from hostd.runner.folder import as_json

_IDLE_EXIT_S = 30.0
_LONGEST_LINE_BYTES = 2**26


class Connection:
    def __init__(self, state: StateDir, storage: StorageConfig, tasks: asyncio.TaskGroup) -> None:
        settings = storage.model_dump_json(include={"mounts", "model_folders"})
        self._command = [sys.executable, "-P", "-m", "hostd.models.reader", str(state.path), settings]
        self._tasks = tasks
        self._numbers = count()
        self._calls: dict[int, tuple[asyncio.Future[Any], Callable[[Any], None] | None]] = {}
        self._outbox: asyncio.Queue[bytes] | None = None  # None while there is no process

    def call(
        self, verb: str, given: dict[str, Any], on_progress: Callable[[Any], None] | None = None
    ) -> tuple[int, asyncio.Future[Any]]:
        """Return the call's number and its answer. Cancel the answer to stop caring."""
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        self._calls[number] = (answer, on_progress)
        answer.add_done_callback(lambda _: self._calls.pop(number))
        if self._outbox is None:
            self._outbox = asyncio.Queue()
            self._tasks.create_task(self._converse(self._outbox), name="reader")
        self.tell(number, verb, given)
        return number, answer

    def tell(self, number: int, verb: str, given: dict[str, Any]) -> None:
        if self._outbox:
            self._outbox.put_nowait(as_json([number, verb, given]).encode() + b"\n")

    async def _converse(self, outbox: asyncio.Queue[bytes]) -> None:
        ours, theirs = socket.socketpair()
        try:
            with ours, suppress(OSError, ValueError):
                with theirs:
                    process = subprocess.Popen(  # noqa: ASYNC220 (asyncio's would wait for it to exit)
                        self._command, stdin=theirs.fileno(), stdout=theirs.fileno(), cwd="/", start_new_session=True
                    )
                start_daemon_thread(process.wait)
                incoming, outgoing = await asyncio.open_connection(sock=ours, limit=_LONGEST_LINE_BYTES)
                sender = self._tasks.create_task(_send(outbox, outgoing), name="to the reader")
                try:
                    await self._listen(incoming)
                finally:
                    sender.cancel()
                    outgoing.transport.abort()
                    process.kill()
        finally:
            self._outbox = None
            for answer, _ in self._calls.values():
                if not answer.done():
                    answer.set_exception(HostdError("hostd's reader process ended; try again"))

    async def _listen(self, incoming: asyncio.StreamReader) -> None:
        """Return once the process has ended, or has had nothing to do for a while."""
        while True:
            try:
                line = await asyncio.wait_for(incoming.readline(), _IDLE_EXIT_S)
            except TimeoutError:
                if self._calls:
                    continue
                return
            if not line:
                return
            message = json.loads(line)
            answer, on_progress = self._calls.get(message["call"], (None, None))
            if answer is None or answer.done():
                continue
            if "error" in message:
                answer.set_exception(InvalidRequestError(message["error"]))
            elif "result" in message:
                answer.set_result(message["result"])
            elif on_progress:
                on_progress(message["progress"])


async def _send(outbox: asyncio.Queue[bytes], outgoing: asyncio.StreamWriter) -> None:
    while True:
        outgoing.write(await outbox.get())
