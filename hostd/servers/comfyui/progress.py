"""How far a prompt has got, from ComfyUI's WebSocket to the job's record."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

import aiohttp

from hostd._paths import StateDir

_REPORT_GAP_S = 0.25


class Progress:
    """Each node counts alike, so the bar lingers on the sampler. It never goes back."""

    def __init__(self, folder: Path, node_count: int) -> None:
        self._state, self._job_id = StateDir(folder.parent.parent), folder.name
        self._node_count = node_count
        self._done: set[str] = set()
        self._part = 0.0  # of the node that runs

    async def listen(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        running: list[str] = []
        async for message in socket:
            event = json.loads(message.data) if message.type is aiohttp.WSMsgType.TEXT else {}
            event_type, data = event.get("type"), event.get("data", {})
            if event_type == "execution_cached":
                self._done.update(data["nodes"])
            elif event_type == "executing":
                self._done.update(running)
                running, self._part = [data["node"]], 0
            elif event_type == "progress" and data["max"]:
                self._part = max(self._part, data["value"] / data["max"])

    async def report(self) -> None:
        told, url = None, f"http://hostd/v1/jobs/{self._job_id}/progress"
        async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(self._state.socket))) as daemon:
            while True:
                progress = min(1, (len(self._done) + self._part) / self._node_count)
                with suppress(aiohttp.ClientError):  # the job outlives the daemon
                    if progress != told:
                        async with daemon.post(url, json={"progress": progress}):
                            told = progress
                await asyncio.sleep(_REPORT_GAP_S)
