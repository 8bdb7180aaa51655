"""Handing one message to one receiver, in a process of its own that is killed if it takes too long."""

import asyncio
import hashlib
import json
import os
import re
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hostd.config.notify import NotifyConfig
from hostd.core.text import printable
from hostd.daemon.notices.messages import Message
from hostd.errors import HostdError
from hostd.machine import memfd

_PATIENCE_S = 30.0
_TAIL_BYTES = 4096
_LONGEST_COMPLAINT = 200
_HELPER = (sys.executable, "-P", "-m", "hostd.daemon.notices.apprise_helper")


class NotSentError(HostdError):
    """Its text never holds a URL."""


class Receiver(Protocol):
    @property
    def name(self) -> str:
        """What replies and logs call it."""

    @property
    def key(self) -> str:
        """What its unsent notices are stored under, wherever it moves to in the config."""

    async def check(self) -> None:
        """Raise NotSentError for a mistake that shows without sending anything."""

    async def send(self, message: Message) -> None:
        """Raises NotSentError."""


def receivers_in(config: NotifyConfig) -> list[Receiver]:
    urls = [each.get_secret_value() for each in config.urls]
    receivers: list[Receiver] = [_Url(urls.index(url) + 1, url) for url in dict.fromkeys(urls)]
    return [*receivers, _Command(config.command)] if config.command else receivers


@dataclass(frozen=True)
class _Url:
    _number: int
    _url: str = field(repr=False)

    @property
    def name(self) -> str:
        return f"URL {self._number} ({self._url.partition(':')[0]})"

    @property
    def key(self) -> str:
        return hashlib.sha256(self._url.encode(errors="replace")).hexdigest()[:16]

    async def check(self) -> None:
        await self._ask_helper("", None)

    async def send(self, message: Message) -> None:
        await self._ask_helper(message.title, message.body)

    async def _ask_helper(self, title: str, body: str | None) -> None:
        exit_code, complaint = await _run(_HELPER, json.dumps({"url": self._url, "title": title, "body": body}), {})
        if exit_code:
            raise NotSentError(complaint if exit_code == 1 and complaint else f"Apprise {_ending(exit_code)}")


@dataclass(frozen=True)
class _Command:
    _words: Sequence[str] = field(repr=False)
    name = "the command"
    key = "command"

    async def check(self) -> None:
        """Only running it would tell."""

    async def send(self, message: Message) -> None:
        exit_code, complaint = await _run(self._words, message.body + "\n", {"HOSTD_TITLE": message.title})
        if exit_code:
            complaint = re.sub(r"\w+://\S+", "[a URL]", complaint)[:_LONGEST_COMPLAINT]
            raise NotSentError(": ".join(filter(None, [f"it {_ending(exit_code)}", complaint])))


def _ending(exit_code: int) -> str:
    return f"exited with {exit_code}" if exit_code > 0 else f"was ended by signal {-exit_code}"


async def _run(command: Sequence[str], text: str, added_environment: Mapping[str, str]) -> tuple[int, str]:
    """Return its exit code and the last line of its standard error.

    asyncio is given no pipes, since it would wait for a background process that had inherited one.
    """
    loop, tail = asyncio.get_running_loop(), bytearray()
    reader, writer = os.pipe()
    os.set_blocking(reader, False)

    def read() -> None:
        with suppress(BlockingIOError):
            tail[:] = (tail + os.read(reader, 16 * _TAIL_BYTES))[-_TAIL_BYTES:]

    try:
        loop.add_reader(reader, read)
        exit_code = await _exit_code_of(await _start(command, text, added_environment, writer))
        read()
    finally:
        loop.remove_reader(reader)
        os.close(reader)
        os.close(writer)
    lines = tail.decode(errors="replace").strip().splitlines()
    is_whole = len(lines) > 1 or len(tail) < _TAIL_BYTES  # a piece of a line may hold a piece of a URL
    return exit_code, printable(lines[-1]) if lines and is_whole else ""


async def _start(
    command: Sequence[str], text: str, added_environment: Mapping[str, str], stderr: int
) -> asyncio.subprocess.Process:
    try:
        with os.fdopen(memfd.create("notice"), "w+b", buffering=0) as stdin:
            stdin.write(text.encode())
            stdin.seek(0)
            return await asyncio.create_subprocess_exec(
                *command,
                stdin=stdin,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=stderr,
                env={**os.environ, **added_environment},
                cwd="/",
                start_new_session=True,
            )
    except OSError as error:
        program = "it" if ":" in command[0] or " " in command[0] else Path(command[0])  # a whole line in one word
        raise NotSentError(f"cannot run {program}: {error.strerror}") from None


async def _exit_code_of(process: asyncio.subprocess.Process) -> int:
    try:
        async with asyncio.timeout(_PATIENCE_S):
            return await process.wait()
    except TimeoutError:
        raise NotSentError(f"it had not finished after {_PATIENCE_S:g}s") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(TimeoutError):  # one that is stuck on a dead mount must not hold up a reload
                await asyncio.wait_for(process.wait(), 1)
