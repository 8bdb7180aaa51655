"""ComfyUI. It is just `python main.py`, so its folder or its own flags must give it away."""

from contextlib import suppress
from pathlib import Path, PurePath

import aiohttp

from hostd.machine.processes import Process
from hostd.services.protocol import Launch, Observation, fetch, long_options, port_in, program_and_arguments

DEFAULT_PORT = None  # a guess by folder name is not sure enough to send requests on
RESERVES_AT_START = False

_OWN_FLAGS = {
    *("disable-auto-launch", "reserve-vram", "disable-smart-memory", "extra-model-paths-config", "preview-method"),
    *("lowvram", "highvram", "use-sage-attention", "use-pytorch-cross-attention", "disable-api-nodes"),
}


def recognise(process: Process) -> Launch | None:
    program, arguments = program_and_arguments(process.command)
    if PurePath(program).name != "main.py":
        return None
    options = long_options(arguments)
    is_comfyui = options.keys() & _OWN_FLAGS or "comfy" in _folder_name(process, program).lower()
    return Launch(port_in(options)) if is_comfyui else None


async def observe(session: aiohttp.ClientSession, url: str) -> Observation:
    await fetch(session, f"{url}/system_stats")
    return Observation()


def _folder_name(process: Process, script: str) -> str:
    with suppress(OSError):
        return (Path(f"/proc/{process.pid}/cwd").readlink() / script).parent.name
    return PurePath(script).parent.name or process.command[0]  # another user's: its venv is usually inside it
