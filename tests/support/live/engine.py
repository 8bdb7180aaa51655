"""A stand-in for a server that hostd has no adapter for. Like vLLM, it answers only to its own model's name."""

import asyncio
import json
import os
import sys

from aiohttp import web
from stand_in import hold_gib, is_set, note, serve, step

MODEL = os.environ["MODEL"]
SIZE_GIB = float(os.environ["SIZE_GIB"])
routes = web.RouteTableDef()


@routes.get(os.environ.get("HEALTH", "/health"))
async def health(request):
    return web.Response()


@routes.get("/v1/models")
async def models(request):
    return web.json_response({"data": [{"id": MODEL}]})


@routes.post("/v1/audio/transcriptions")
async def transcribe(request):
    form = await request.post()
    return web.json_response({"model": form["model"], "file": form["file"].file.read().hex()})


@routes.post("/{route:.*}")
async def infer(request):
    sent = b"".join([piece async for piece in request.content.iter_any()])
    asked = json.loads(sent)
    if asked["model"] != MODEL or is_set("refuses"):
        return web.json_response({"error": {"message": f"no answer from {asked['model']}"}}, status=400)
    await step("answer")
    if asked.get("stream"):
        return web.Response(text=f"data: {MODEL}\n\ndata: [DONE]\n\n", content_type="text/event-stream")
    seen = {"model": MODEL, "path": request.path, "size": len(sent), "head": sent[:300].decode()}
    return web.json_response(seen | {"arguments": sys.argv[1:], "headers": dict(request.headers)})


async def start(application):
    hold_gib(float(os.environ.get("PEAK_GIB", SIZE_GIB)))
    await step("start")
    await asyncio.sleep(float(os.environ.get("START_S", 0)))
    if is_set("cannot start"):
        sys.exit("error: the weights are damaged")
    hold_gib(SIZE_GIB)
    note("started")


async def stop(application):
    await step("stop")


serve(routes, start, on_shutdown=[stop])
