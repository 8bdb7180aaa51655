"""Keeps a stand-in's memory figures up to date with what programs say that they hold."""

import socket
import threading

from tests.support.box import is_running


def held_by_pid(folder):
    """An ended program's file is deleted, or its memory would pass to the next process that gets its PID."""
    held = {}
    for file in folder.glob("[0-9]*"):
        if is_running(file.name):
            held[file.name] = int(file.read_text())
        else:
            file.unlink()
    return held


class Tally:
    """Calls `add_up` every 20 ms, and at once for whoever connects to `tally.sock` in `folder`.

    A real allocation shows before the call returns. A stand-in server gets that by waiting for its connection to close.
    """

    def __init__(self, folder, add_up):
        self._add_up = add_up
        self._listener = socket.create_server(str(folder / "tally.sock"), family=socket.AF_UNIX)
        self._listener.settimeout(0.02)
        self._closed = threading.Event()
        add_up()
        self._thread = threading.Thread(target=self._keep_adding_up)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()

    def _keep_adding_up(self):
        with self._listener:
            while not self._closed.is_set():
                try:
                    with self._listener.accept()[0]:
                        self._add_up()
                except TimeoutError:
                    self._add_up()
