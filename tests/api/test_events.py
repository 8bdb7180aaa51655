import asyncio
import json
import socket
from contextlib import closing, contextmanager
from copy import deepcopy

import pytest

from hostd.api.listeners import Listeners
from hostd.api.status_feed import StatusFeed, is_news
from hostd.core.units import GIB, MIB

STATUS = {
    "paused": False,
    "memory": {"total_bytes": 120 * GIB, "available_bytes": 40 * GIB},
    "devices": [{"temperature_c": 50}],
    "services": [{"state": "ready"}],
    "warnings": [{"code": "unexplained_memory", "message": "9.0 GiB belongs to no process"}],
}


@contextmanager
def statuses(box):
    with box.client._transport.open("GET", "/v1/events", {"status": True}) as stream:
        yield (json.loads(next(stream)[6:]) for line in stream if line == b"event: status\n")


def test_the_status_comes_at_once_and_after_a_change_even_beside_a_stalled_listener(box):
    box.start()
    with statuses(box) as pushed, closing(socket.socket(socket.AF_UNIX)) as stalled:
        assert next(pushed).keys() == box.client.status().keys()
        stalled.connect(str(box.state / "hostd.sock"))
        stalled.sendall(b"GET /v1/events?status=true HTTP/1.1\r\nHost: hostd\r\n\r\n")
        for _ in range(4):  # each event holds the command, so these fill the socket many times over
            box.client.wait(box.submit(["true", *["x" * 100_000] * 5]))
        box.client.acquire("flux", memory="1MiB")
        assert any([lease["name"] for lease in status["leases"]] == ["flux"] for status in pushed)
        box.request("POST", "/v1/pause")  # which has no event of its own
        assert any(status["paused"] for status in pushed)


@pytest.mark.parametrize(
    ("change", "matters"),
    [
        (lambda status: status["memory"].update(available_bytes=40 * GIB - 200 * MIB), False),
        (lambda status: status["memory"].update(available_bytes=39 * GIB), True),
        (lambda status: status["memory"].update(available_bytes=None), True),
        (lambda status: status["devices"][0].update(temperature_c=51), False),
        (lambda status: status["devices"][0].update(temperature_c=60), True),
        (lambda status: status["warnings"][0].update(message="9.1 GiB belongs to no process"), False),
        (lambda status: status["warnings"].clear(), True),
        (lambda status: status["services"][0].update(state="down"), True),
        (lambda status: status.update(paused=True), True),
    ],
)
def test_only_a_change_that_matters_is_news(change, matters):
    later = deepcopy(STATUS)
    change(later)
    assert is_news(STATUS, later) is matters


def test_an_idle_box_is_quiet_and_a_slow_listener_gets_only_the_newest_status():
    async def follow():
        events, status = Listeners(most_listeners=9), deepcopy(STATUS)
        feed = StatusFeed(events, lambda: deepcopy(status))
        running = asyncio.create_task(feed.run())
        with events.listen() as slow, feed.feeding(slow), events.listen() as quick, feed.feeding(quick):
            await quick.next()
            events.stirred.set()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(quick.next(), 0.6)
            status["paused"] = True
            events.stirred.set()
            assert [b'"paused": true' in await each.next() for each in (quick, slow)] == [True, True]
        running.cancel()

    asyncio.run(follow())


def test_a_listener_that_falls_far_behind_is_dropped_and_the_others_miss_nothing():
    async def follow():
        events = Listeners(most_listeners=9)
        with events.listen() as stalled, events.listen() as quick:
            for number in range(5000):
                events.publish("job", {"id": number})
                assert await quick.next() == b'event: job\ndata: {"id": %d}\n\n' % number
            assert await stalled.next() is None

    asyncio.run(follow())
