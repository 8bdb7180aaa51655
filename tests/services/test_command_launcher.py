import asyncio
import shutil
import threading

from hostd.config.services import ServiceConfig
from hostd.servers.launchers.command import CommandLauncher, Spawn


def test_a_program_on_a_mount_that_hangs_does_not_hold_up_the_loop(monkeypatch):
    """An open page has hostd look for the program of every service that is down."""
    has_loop_turned = threading.Event()
    monkeypatch.setattr(shutil, "which", lambda *_, **__: has_loop_turned.wait(timeout=10))
    launcher = CommandLauncher(ServiceConfig(command=["/nas/serve"]), 1, None, Spawn(None, None), None)

    async def check_start():
        asyncio.get_running_loop().call_soon(has_loop_turned.set)
        return await launcher.check_start()

    assert asyncio.run(check_start()) == ("/nas/serve",)
