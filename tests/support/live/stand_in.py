"""What the stand-in servers share. A test steers one, and sees what it was asked, by the files in $STAND_IN."""

import asyncio
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from aiohttp import web

DATA = Path(__file__).parents[2] / "data"
FOLDER = Path(os.environ["STAND_IN"])


def is_set(name):
    return (FOLDER / name).exists()


def note(step):
    with (FOLDER / "journal").open("a") as journal:
        print(step, file=journal)


async def step(name):
    """Note a step, and stay in it for as long as the test says."""
    note(name)
    while is_set(f"hold {name}"):
        await asyncio.sleep(0.02)


def hold_gib(size_gib):
    if card := os.environ.get("CARD"):
        draft = Path(card, f"draft-{os.getpid()}")
        draft.write_text(str(int(size_gib * 2**30)))
        draft.replace(Path(card, str(os.getpid())))
        with socket.socket(socket.AF_UNIX) as tally, suppress(ConnectionError):  # it is closed when the test ends
            tally.connect(f"{card}/tally.sock")
            tally.recv(1)  # which returns once the box's figures show it


def serve(routes, on_startup, middlewares=(), on_shutdown=()):
    application = web.Application(middlewares=middlewares, client_max_size=2**26)
    application.add_routes(routes)
    application.on_startup.append(on_startup)
    application.on_shutdown.extend(on_shutdown)
    port = int(sys.argv[sys.argv.index("--port") + 1])
    web.run_app(application, host="127.0.0.1", port=port, print=None, shutdown_timeout=0.01, handler_cancellation=True)
