"""Seeing one prompt through ComfyUI.

Its history and its queue are what count. Its WebSocket can miss the end, and never tells of a prompt that was deleted
while it waited.
"""

import asyncio
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Any

import aiohttp

from hostd.servers.comfyui.order import Order, Report

_LOOK_GAP_S = 0.2
_LONGEST_SILENCE_S = 10.0
_OUT_OF_MEMORY = ("out of memory", "outofmemory", "can't allocate memory")


class Prompt:
    def __init__(self, order: Order, session: aiohttp.ClientSession, cancelled: asyncio.Event) -> None:
        self._order = order
        self._session = session
        self._cancelled = cancelled
        self._id: str = order.body["prompt_id"]

    async def run(self, on_reply: Callable[[int, Any], None]) -> Report:
        await self._post("/history", {"delete": [self._id]})  # an earlier attempt's
        async with self._session.post(self._order.url + "/prompt", json=self._order.body) as response:
            if response.content_type != "application/json":
                return Report(error=f"ComfyUI could not read the workflow ({response.status}); see its log")
            reply = await response.json()
        on_reply(response.status, reply)
        if response.status != HTTPStatus.OK:
            return Report(error=f"ComfyUI refused the workflow: {_refusal(reply)}")
        if reply.get("node_errors"):
            print(f"ComfyUI leaves out part of the workflow: {_refusal(reply)}", flush=True)
        self._id = reply["prompt_id"]
        entry = await self._until_it_ends()
        if entry is None:
            return Report(error="the prompt was removed from ComfyUI's queue", was_interrupted=True)
        return await self._conclude(entry)

    async def _until_it_ends(self) -> dict[str, Any] | None:
        heard_at = time.monotonic()
        while True:
            try:
                queue = await self._get("/queue")  # before the history, which it enters as it leaves the queue
                if entry := (await self._get(f"/history/{self._id}")).get(self._id):
                    return dict(entry)
                is_running = any(each[1] == self._id for each in queue["queue_running"])
                if not is_running and all(each[1] != self._id for each in queue["queue_pending"]):
                    return None
                if self._cancelled.is_set() and is_running:  # only then: an older ComfyUI interrupts whatever runs
                    await self._post("/interrupt", {"prompt_id": self._id})
                elif self._cancelled.is_set():
                    await self._post("/queue", {"delete": [self._id]})
                heard_at = time.monotonic()
            except aiohttp.ClientError:
                if time.monotonic() - heard_at > _LONGEST_SILENCE_S:
                    raise
            await asyncio.sleep(_LOOK_GAP_S)

    async def _conclude(self, entry: dict[str, Any]) -> Report:
        messages = dict(entry["status"]["messages"])
        if "execution_interrupted" in messages:
            return Report(error="the prompt was interrupted", was_interrupted=True)
        if failure := messages.get("execution_error"):
            said = f"{failure['exception_type']}: {failure['exception_message']}".strip()
            print(*failure.get("traceback", ()), said, sep="", flush=True)
            ran_out = any(each in said.lower() for each in _OUT_OF_MEMORY)
            if ran_out:
                await self._post("/free", {"unload_models": True, "free_memory": True})
            where = f"node {failure['node_id']} ({failure['node_type']})"
            return Report(error=f"{where} failed: {said.splitlines()[0]}", ran_out_of_memory=ran_out)
        listed = (each for node in entry["outputs"].values() for each in node.values() if isinstance(each, list))
        files = [each for each in itertools.chain(*listed) if isinstance(each, dict) and each.get("type") == "output"]
        return Report([await self._fetch(file) for file in files])

    async def _fetch(self, file: dict[str, str]) -> str:
        if self._order.output_folder is None:
            return str(PurePosixPath(file["subfolder"], file["filename"]))
        query = {key: file[key] for key in ("filename", "subfolder", "type")}
        async with self._session.get(self._order.url + "/view", params=query, raise_for_status=True) as response:
            path = _new_file(Path(self._order.output_folder), PurePosixPath(file["filename"]).name)
            try:
                with path.open("wb") as output:
                    async for piece in response.content.iter_any():
                        output.write(piece)
            except BaseException:
                path.unlink()
                raise
        return str(path)

    async def _get(self, path: str) -> Any:
        async with self._session.get(self._order.url + path, raise_for_status=True) as response:
            return await response.json()

    async def _post(self, path: str, body: object) -> None:
        async with self._session.post(self._order.url + path, json=body, raise_for_status=True):
            pass


def _new_file(folder: Path, name: str) -> Path:
    """Create a file under a name that nothing has, since ComfyUI's numbers start again when its folder is emptied."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = folder / name
    for path in itertools.chain([wanted], (wanted.with_stem(f"{wanted.stem}-{each}") for each in itertools.count(2))):
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path


def _refusal(reply: dict[str, Any]) -> str:
    faults = [
        f"node {node_id} ({node['class_type']}): {error['message']}: {error['details'][:200]}"
        for node_id, node in (reply.get("node_errors") or {}).items()
        for error in node["errors"]
    ]
    overall = reply.get("error")
    return "; ".join(faults) or (overall["message"] if isinstance(overall, dict) else str(overall))
