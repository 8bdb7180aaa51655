"""Ollama. Its models live in runner processes under the server."""

from pathlib import PurePath

import aiohttp

from hostd.machine.processes import Process
from hostd.services.protocol import Launch, Observation, fetch, program_and_arguments

DEFAULT_PORT = None  # it comes from the environment, which only the process's owner can read
RESERVES_AT_START = False


def recognise(process: Process) -> Launch | None:
    program, arguments = program_and_arguments(process.command)
    return Launch() if PurePath(program).name == "ollama" and arguments[:1] in (("serve",), ("start",)) else None


async def observe(session: aiohttp.ClientSession, url: str) -> Observation:
    await fetch(session, f"{url}/api/version")
    return Observation()
