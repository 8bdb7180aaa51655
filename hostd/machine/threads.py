"""Running a call that may block for good, as on a dead NAS."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")


def in_daemon_thread(call: Callable[[], _Result]) -> asyncio.Future[_Result]:
    """Like `asyncio.to_thread`, except that a stuck call holds up neither other calls nor the process's exit."""
    return asyncio.wrap_future(start_daemon_thread(call))


def start_daemon_thread(call: Callable[[], _Result]) -> Future[_Result]:
    future: Future[_Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
