"""llama.cpp's llama-server."""

from pathlib import PurePath

import aiohttp

from hostd.machine.processes import Process
from hostd.services.protocol import Launch, Observation, fetch, long_options, port_in, program_and_arguments

DEFAULT_PORT = None  # it differs between releases
RESERVES_AT_START = False


def recognise(process: Process) -> Launch | None:
    program, arguments = program_and_arguments(process.command)
    return Launch(port_in(long_options(arguments))) if PurePath(program).name == "llama-server" else None


async def observe(session: aiohttp.ClientSession, url: str) -> Observation:
    await fetch(session, f"{url}/health")  # /metrics and /slots would wake it
    return Observation()
