"""An image job's command: `python -m hostd.servers.comfyui JOB_FOLDER`. SIGTERM cancels only its own prompt."""

import asyncio
import json
import signal
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import aiohttp

from hostd.runner.folder import as_json, write_whole
from hostd.servers.comfyui.order import REPLY_FILE, REPORT_FILE, Order, Report, read_order
from hostd.servers.comfyui.progress import Progress
from hostd.servers.comfyui.prompt import Prompt


async def _run(order: Order, folder: Path) -> Report:
    def keep_reply(status: int, reply: Any) -> None:
        with (folder / REPLY_FILE).open("a") as file:
            print(json.dumps([status, reply]), file=file)

    cancelled, loop = asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, cancelled.set)
    session = aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {order.api_key}"} if order.api_key else {},
        timeout=aiohttp.ClientTimeout(),  # ComfyUI answers nothing while some nodes run
    )
    async with session, AsyncExitStack() as held:
        if order.output_folder:  # a second socket with the page's client id would take the page's own place
            query, progress = {"clientId": order.body["client_id"]}, Progress(folder, len(order.body["prompt"]))
            socket = await held.enter_async_context(session.ws_connect(order.url + "/ws", params=query, max_msg_size=0))
            for duty in (progress.listen(socket), progress.report()):
                held.callback(loop.create_task(duty).cancel)
        return await Prompt(order, session, cancelled).run(keep_reply)


def main() -> None:
    folder = Path(sys.argv[1])
    order = read_order(folder)
    (folder / REPORT_FILE).unlink(missing_ok=True)  # an earlier attempt's
    try:
        report = asyncio.run(_run(order, folder))
    except aiohttp.ClientError as error:
        report = Report(error=f"ComfyUI at {order.url} stopped answering ({error}); see its log")
    except OSError as error:
        report = Report(error=f"cannot write {error.filename}: {error.strerror}; ComfyUI's own folder has the outputs")
    write_whole(folder / REPORT_FILE, as_json(report), survives_power_cut=True)
    print(report.error or "\n".join(report.outputs))
    sys.exit(bool(report.error))


main()
