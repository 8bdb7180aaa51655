"""What a listener is sent while many jobs wait."""

import secrets
import threading
from contextlib import suppress

import pytest

from hostd import DaemonUnreachableError
from hostd.core.units import GIB, MIB
from tests.support.box import until

# This leaves just over 44.95 GiB to grant, so even a small change alters a size that is rounded to a tenth.
OUTSIDE_BYTES = 60 * GIB + 48 * MIB


class Listener:
    """Reads /v1/events as fast as they come, until the stream ends."""

    def __init__(self, box):
        self._box = box
        self._events = []
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()
        until(lambda: self._mark() and self._events)

    def catch_up(self):
        """Return the events since the last call. They come in order, so a new lease's marks the end."""
        name = self._mark()

        def has_come():
            assert self._thread.is_alive(), "the daemon dropped the listener"
            return any(each["data"].get("name") == name for each in self._events)

        until(has_come)
        events, self._events = self._events, []
        return events

    def _mark(self):
        hold = self._box.client.hold(1, "1h", name=secrets.token_hex(4))  # a hold is granted even while paused
        self._box.client.release(hold["id"])
        return hold["name"]

    def _read(self):
        with suppress(DaemonUnreachableError):
            for event in self._box.client.events():
                self._events.append(event)


def queue_what_does_not_fit(box, paper, count):
    """Return the last job's id, once it has its reason."""
    paper.use_outside(OUTSIDE_BYTES)
    box.start()
    for done in range(0, count, 1000):
        units = [{"command": ["true"], "memory": "80GiB"}] * min(1000, count - done)
        last = box.client.batch(units, env={})["units"][-1]["id"]
    box.client.plan()
    until(lambda: box.client.job(last)["reason"])
    return last


def test_a_small_change_of_memory_shows_in_a_jobs_reason_but_is_sent_to_no_listener(box, paper):
    job = queue_what_does_not_fit(box, paper, 20)
    before_bytes = box.memory()["grantable_bytes"]
    listener = Listener(box)
    listener.catch_up()
    for change_bytes in (8 * MIB, 40 * MIB, -16 * MIB):
        paper.use_outside(OUTSIDE_BYTES + change_bytes)
        left_bytes = before_bytes - change_bytes
        until(lambda left_bytes=left_bytes: box.client.job(job)["reason"]["grantable_bytes"] == left_bytes)
    assert [each["data"]["id"] for each in listener.catch_up() if each["type"] == "job"] == []


@pytest.mark.long
def test_pausing_a_queue_longer_than_a_listeners_backlog_drops_no_listener_that_reads(box, paper):
    job = queue_what_does_not_fit(box, paper, 4500)
    listener = Listener(box)
    try:
        box.client.pause()
        until(lambda: box.client.job(job)["reason"]["code"] == "paused")
        assert listener.catch_up()
    finally:
        box.kill_daemon()  # sooner than cancelling each
