"""A stand-in ComfyUI that replays a real one's replies, and keeps each prompt's model until it is freed."""

import asyncio
import json
import uuid

from aiohttp import web
from stand_in import DATA, FOLDER, hold_gib, is_set, note, serve, step

routes = web.RouteTableDef()
pending, running, history, sockets, interrupted = [], [], {}, {}, set()
MODELS = FOLDER / "checkpoints"


def captured(name):
    return json.loads((DATA / f"comfyui/{name}.json").read_text())


def route(method, path):
    return lambda handler: routes.route(method, f"/api{path}")(routes.route(method, path)(handler))


@route("GET", "/system_stats")
async def system_stats(request):
    return web.json_response(captured("system_stats"))


@route("GET", "/experiment/models")
async def folders(request):
    return web.json_response([{"name": "checkpoints", "folders": [str(MODELS)]}])


@route("GET", "/experiment/models/checkpoints")
async def checkpoints(request):
    return web.json_response([{"name": f.name, "pathIndex": 0, "size": f.stat().st_size} for f in MODELS.glob("*")])


@route("GET", "/prompt")
async def remaining(request):
    return web.json_response({"exec_info": {"queue_remaining": len(pending + running)}})


@route("POST", "/prompt")
async def prompt(request):
    asked = await request.json()
    if asked["prompt"]["1"]["inputs"].get("width") == 0:
        return web.json_response(captured("prompt-invalid-value"), status=400)
    pending.append([0, asked.get("prompt_id") or str(uuid.uuid4()), asked["prompt"], asked, []])
    (FOLDER / "last prompt").write_text(json.dumps(asked))
    return web.json_response({"prompt_id": pending[-1][1], "number": 0, "node_errors": {}})


@route("GET", "/queue")
async def queue(request):
    return web.json_response({"queue_running": running, "queue_pending": pending})


@route("POST", "/queue")
async def dequeue(request):
    unwanted = (await request.json()).get("delete", [])
    pending[:] = [each for each in pending if each[1] not in unwanted]
    return web.Response()


@route("POST", "/interrupt")
async def interrupt(request):
    note("interrupt")
    interrupted.update(each[1] for each in running)  # as an older ComfyUI does, whichever id is given
    return web.Response()


@route("GET", "/history")
async def latest(request):
    return web.json_response(dict(list(history.items())[-1:]))


@route("GET", "/history/{id}")
async def entry(request):
    return web.json_response({key: each for key, each in history.items() if key == request.match_info["id"]})


@route("POST", "/history")
async def forget(request):
    for each in (await request.json())["delete"]:
        history.pop(each, None)
    return web.Response()


@route("POST", "/free")
async def free(request):
    note("free")
    hold_gib(0.25)
    return web.Response()


@route("GET", "/view")
async def view(request):
    return web.Response(body=f"pixels of {request.query['filename']}".encode())


@route("GET", "/ws")
async def websocket(request):
    socket = sockets[request.query["clientId"]] = web.WebSocketResponse()
    await socket.prepare(request)
    async for _ in socket:
        pass
    return socket


async def execute(prompt_id, graph, asked):
    for model in {node["inputs"].get("ckpt_name") for node in graph.values()} - {None}:
        hold_gib(0.25 + (MODELS / model).stat().st_size / 2**30)
    events = (DATA / "comfyui/ws-success.jsonl").read_text().splitlines()
    if socket := sockets.get(asked.get("client_id")):
        for event in events[: next(at for at, each in enumerate(events) if '"executed"' in each)]:
            await socket.send_str(event)
    working = asyncio.create_task(step("draw"))
    while not (working.done() or prompt_id in interrupted):
        await asyncio.sleep(0.02)
    if prompt_id in interrupted:
        interrupted.remove(prompt_id)  # an interrupt is spent on the run that it stops
        return next(iter(captured("history-interrupted").values()))
    [failed] = captured("history-error").values()
    if is_set("runs out"):
        failed["status"]["messages"][-1][1]["exception_message"] = "This error means you ran out of memory on your GPU."
        if not is_set("always"):
            (FOLDER / "runs out").unlink()
        return failed
    return failed if is_set("fails") else next(iter(captured("history-success").values()))


async def work():
    while True:
        await asyncio.sleep(0.02)
        if pending:
            running.append(pending.pop(0))
            history[running[0][1]] = await execute(*running[0][1:4])
            running.clear()


async def start(application):
    hold_gib(0.25)
    sockets["worker"] = asyncio.create_task(work())


serve(routes, start)
