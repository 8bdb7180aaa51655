"""With a long queue a lease is decided by a shortcut, which must decide as a full round would."""

import pytest

from hostd import NotAdmittedError
from tests.support.box import until, until_exists


def test_a_lease_passes_a_long_queue_only_if_it_leaves_room_for_the_first_in_line(box):
    box.start(slots={"gpu": 1})
    half_bytes = box.memory()["grantable_bytes"] // 2
    box.submit(until_exists("go"), gpu=True)
    first = box.submit(["true"], gpu=True, memory=int(half_bytes * 1.5))
    box.client.batch([{"command": ["true"], "memory": "1MiB", "gpu": True, "after": [first]}] * 60)
    box.client.plan()
    for _ in range(10):
        box.client.release(box.client.acquire("small", memory="1MiB")["id"])
        with pytest.raises(NotAdmittedError, match=f"job {first}"):
            box.client.acquire("in the way", memory=half_bytes)
    box.client.cancel(first)
    until(lambda: len(box.client.jobs(state="queued")["jobs"]) == 0)
    assert box.client.acquire("now in nobody's way", memory=half_bytes)
