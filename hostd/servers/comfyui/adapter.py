"""ComfyUI. It is just `python main.py`, so its folder or its own flags must give it away."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from hostd.machine.processes import Process
from hostd.servers.command_lines import long_options, port_in, program_and_arguments
from hostd.servers.protocol import Adapter, Launch, Memory, Observation, Traffic
from hostd.servers.server import Server, ServiceError

_OWN_FLAGS = {
    *("disable-auto-launch", "reserve-vram", "disable-smart-memory", "extra-model-paths-config", "preview-method"),
    *("lowvram", "highvram", "use-sage-attention", "use-pytorch-cross-attention", "disable-api-nodes"),
    *("output-directory", "input-directory", "user-directory", "base-directory", "enable-cors-header", "gpu-only"),
}


class ComfyUi(Adapter):
    """There is nothing to restore after a release, since each prompt loads what it needs."""

    kind = "comfyui"
    memory = Memory.CACHE
    serves_models = False
    usual_port = 8188  # no more than that: a guess by folder name is not sure enough to send requests on

    def slots(self, service: str) -> dict[str, int]:
        return {prompt_slot(service): 1}

    def can_unload(self, command: Sequence[str]) -> bool:
        return True

    def recognise(self, process: Process) -> Launch | None:
        program, arguments = program_and_arguments(process.command)
        if PurePath(program).name != "main.py":
            return None
        options = long_options(arguments)
        is_comfyui = options.keys() & _OWN_FLAGS or "comfy" in _folder_name(process, program).lower()
        return Launch(port_in(options)) if is_comfyui else None

    async def observe(self, server: Server) -> Observation:
        await server.text("/system_stats")
        with suppress(ServiceError):
            remaining, latest = await _prompts_remaining(server), await server.get("/history?max_items=1")
            running = min(remaining, 1)
            return Observation(
                requests_running=running, requests_waiting=remaining - running, work_marks=frozenset(latest)
            )
        return Observation()

    async def is_busy(self, server: Server) -> bool:
        return await _prompts_remaining(server) > 0

    async def check_can_sleep(self, server: Server) -> None:
        """It always can."""

    async def release(self, server: Server) -> None:
        # Unloading alone moves the weights to host memory. This only sets flags, which it acts on between two prompts.
        await server.post("/free", {"unload_models": True, "free_memory": True})

    async def prove(self, server: Server, prompt: str) -> None:
        await _prompts_remaining(server)

    def classify(self, method: str, path: str) -> Traffic:
        route = path.removeprefix("/api")
        if (method, route) == ("POST", "/prompt"):
            return Traffic.WORK
        is_polled = method == "GET" and route in ("/ws", "/system_stats", "/queue", "/prompt", "/jobs", "/history")
        return Traffic.WATCH if is_polled else Traffic.READ


ADAPTER = ComfyUi()


def prompt_slot(service: str) -> str:
    """ComfyUI works on one prompt at a time."""
    return f"{service} prompt"


async def _prompts_remaining(server: Server) -> int:
    return int((await server.get("/prompt"))["exec_info"]["queue_remaining"])


def _folder_name(process: Process, script: str) -> str:
    with suppress(OSError):
        return (Path(f"/proc/{process.pid}/cwd").readlink() / script).parent.name
    return PurePath(script).parent.name or process.command[0]  # another user's: its venv is usually inside it
