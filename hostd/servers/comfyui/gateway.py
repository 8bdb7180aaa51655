"""ComfyUI's gateway. Each prompt becomes an image job, and ComfyUI gets it once that job is admitted."""

import asyncio
import json
import uuid
from collections.abc import Collection
from typing import Any

from aiohttp import web

from hostd.api.bodies import as_json_object, validated
from hostd.api.gateway.call import Call
from hostd.api.gateway.dialects import Dialect
from hostd.api.gateway.gateway import Gateway
from hostd.core.jobs import Job, State
from hostd.errors import HostdError, InvalidRequestError
from hostd.servers.comfyui.adapter import ADAPTER
from hostd.servers.comfyui.job import ImageRequest
from hostd.servers.comfyui.order import REPLY_FILE
from hostd.servers.protocol import Traffic
from hostd.servers.server import expecting_json

_REPLY_PATIENCE_S = 30.0
_LOOK_GAP_S = 0.02


class _ComfyUiDialect(Dialect):
    def error_fields(self, error: HostdError) -> dict[str, Any]:
        return {"error": {"type": error.code, "message": str(error), "details": "", "extra_info": {}}}


class ComfyUiGateway(Gateway):
    kind = ADAPTER.kind
    dialect = _ComfyUiDialect()

    async def _serve(self, call: Call, traffic: Traffic) -> web.StreamResponse:
        request = call.request
        route = (request.method, *request.path.removeprefix("/api").split("/")[1:])
        if traffic is Traffic.WORK:
            self.service.activity.note_request()
            return await self._queue(as_json_object((await call.read()).data))
        if route == ("GET", "queue") and self._waiting() and not self.service.is_stopped:
            return await self._whole_queue()
        if route in (("POST", "queue"), ("POST", "jobs", "cancel")):
            asked = as_json_object((await call.read()).data)
            self._withdraw(self._waiting() if asked.get("clear") else asked.get("delete") or asked.get("job_ids") or ())
        elif route[:2] == ("POST", "jobs") and route[3:] == ("cancel",) and self._withdraw(route[2:3]):
            return web.json_response({"cancelled": True})
        return await super()._serve(call, traffic)

    async def _queue(self, body: dict[str, Any]) -> web.Response:
        if not isinstance(body.get("prompt"), dict):
            raise InvalidRequestError("prompt: should be a workflow in API format")
        prompt_id = str(body.get("prompt_id") or uuid.uuid4())
        relayed = {key: value for key, value in body.items() if key != "prompt"} | {"prompt_id": prompt_id}
        fields = {"kind": "image", "service": self.service.name, "workflow": body["prompt"], "relayed": relayed}
        job = await self._facilities.intake.submit(validated(ImageRequest, fields))
        # Opened now, since a job that is refused at once has tidied its folder before the next look.
        with (self._facilities.jobs.folder(job.id).path / REPLY_FILE).open("a+b", buffering=0) as reply_file:
            # Only a prompt that has started gets ComfyUI's own verdict, so a slow round is worth waiting for.
            await self._facilities.queue.until_decided(patience_s=_REPLY_PATIENCE_S)
            said = b""
            for _ in range(round(_REPLY_PATIENCE_S / _LOOK_GAP_S)):
                job = self._facilities.jobs.get(job.id)
                said += reply_file.read()
                if said.endswith(b"\n") or job.state is not State.RUNNING:
                    break
                await asyncio.sleep(_LOOK_GAP_S)
        if said.endswith(b"\n"):
            status, reply = json.loads(said.splitlines()[0])
            return web.json_response(reply, status=status)
        if job.state is State.FINISHED:
            raise HostdError(f"job {job.id} {job.outcome}: {job.detail}")
        return web.json_response({"prompt_id": prompt_id, "number": int(job.id), "node_errors": {}})

    async def _whole_queue(self) -> web.Response:
        with expecting_json():
            queue = await self._server.get("/queue")
            queue["queue_pending"] += [[int(job.id), each, {}, {}, []] for each, job in self._waiting().items()]
        return web.json_response(queue)

    def _waiting(self) -> dict[str, Job]:
        """Return the prompts that ComfyUI does not know of yet, by id."""
        return {
            job.work.details["prompt_id"]: job
            for job in self._facilities.jobs.unfinished.values()
            if job.state is State.QUEUED and job.work.service and job.work.service.name == self._controller.name
        }

    def _withdraw(self, prompt_ids: object) -> bool:
        listed = prompt_ids if isinstance(prompt_ids, Collection) else ()
        jobs = [job for each, job in self._waiting().items() if each in list(listed)]
        for job in jobs:
            self._facilities.supervisor.cancel(job.id)
        return bool(jobs)


GATEWAY = ComfyUiGateway
