"""What hostd needs to know about one kind of server. An adapter is a module with these functions."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Protocol

import aiohttp

from hostd.machine.processes import Process


@dataclass(frozen=True)
class Launch:
    """What a server's command line says."""

    port: int | None = None  # None when it is not given
    host: str | None = None
    uses_tls: bool = False
    share: float | None = None  # of its pool's total
    lacks_share: bool = False  # it is certain that nothing limits what it takes


@dataclass(frozen=True)
class Observation:
    """What a healthy server says about itself."""

    is_asleep: bool = False
    share: float | None = None
    lacks_share: bool = False
    kv_cache_usage: float | None = None
    requests_running: int | None = None
    requests_waiting: int | None = None


class Adapter(Protocol):
    @property
    def DEFAULT_PORT(self) -> int | None:  # noqa: N802 (a module's constant)
        """None if the command line does not settle the port. Such a server is asked only at a configured URL."""

    @property
    def RESERVES_AT_START(self) -> bool:  # noqa: N802
        """Whether it takes a share of its pool as it starts, and overshoots while doing so."""

    def recognise(self, process: Process) -> Launch | None:
        """Return what the command line says, if this is the server's top process."""

    async def observe(self, session: aiohttp.ClientSession, url: str) -> Observation:
        """Ask the server without waking it. Raises aiohttp.ClientResponseError unless it is healthy."""


def program_and_arguments(command: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """Look past a Python interpreter to its script or module, so that `grep vllm` is never taken for vLLM."""
    if not command:
        return "", ()
    if not PurePath(command[0]).name.startswith("python"):
        return command[0], command[1:]
    words = iter(enumerate(command[1:], start=2))
    for end, word in words:
        if word in ("-W", "-X"):
            next(words, None)
        elif word == "-c":
            break
        elif not word.startswith("-"):
            return word, command[end:]
    return "", ()


def long_options(arguments: tuple[str, ...]) -> dict[str, str]:
    """Return the value after each `--name`, as argparse would: the last wins, and `_` is `-`."""
    options = {}
    for word, following in zip(arguments, (*arguments[1:], ""), strict=False):
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            options[name.replace("_", "-")] = value if has_value else following
    return options


def port_in(options: dict[str, str]) -> int | None:
    port = options.get("port", "")
    return int(port) if port.isdecimal() and len(port) <= 5 and int(port) < 65536 else None


async def fetch(session: aiohttp.ClientSession, url: str) -> str:
    async with session.get(url, allow_redirects=False, raise_for_status=True) as response:
        return await response.text(errors="replace")
