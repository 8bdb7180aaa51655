import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

import hostd
from hostd.core.units import GIB, MIB
from tests.support.box import until


@pytest.fixture
def lease(box):
    return partial(hostd.lease, state_dir=box.start(slots={"gpu": 1}).state)


def promised_gib(box):
    return round(box.memory()["promised_bytes"] / GIB)


def test_a_lease_lasts_for_its_block_even_one_that_raises(box, lease):
    def work():
        with lease("flux", memory="1GiB") as held:
            assert [(each["id"], each["pid"]) for each in box.leases()] == [(held.id, os.getpid())]
            held.resize("512MiB")
            assert held.memory_bytes == 512 * MIB
            raise KeyError

    with pytest.raises(KeyError):
        work()
    assert box.leases() == []


def test_an_inner_block_draws_on_the_outer_but_another_thread_does_not(box, lease):
    def in_a_thread():
        with lease("other request", memory="1GiB"):
            return promised_gib(box)

    with lease("outer", memory="1GiB", slots={"gpu": 1}), ThreadPoolExecutor() as pool:
        other = pool.submit(lease("newer, in another thread", memory=0).__enter__).result()
        with lease("inner", memory="1GiB", slots={"gpu": 1}):
            assert promised_gib(box) == 1
        other.__exit__()
        assert pool.submit(in_a_thread).result() == 2


def test_refusals_are_typed(box, lease):
    box.client.acquire("busy", memory=0, slots={"gpu": 1})
    with pytest.raises(hostd.NotAdmittedError) as refusal, lease("late", memory=0, slots={"gpu": 1}, wait=0):
        pass
    assert refusal.value.reason["code"] == "needs_slot"
    with pytest.raises(hostd.NeverFitsError), lease("huge", memory="500TiB"):
        pass


def test_async_tasks_take_turns_and_a_cancelled_wait_leaves_nothing(box, lease):
    async def scenario():
        order, holding, may_finish = [], asyncio.Event(), asyncio.Event()

        async def work(name):
            async with lease(name, memory="1MiB", slots={"gpu": 1}):
                order.append(name)
                holding.set()
                await may_finish.wait()

        first = asyncio.create_task(work("first"))
        await holding.wait()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(work("impatient"), 0.2)
        may_finish.set()
        await asyncio.gather(first, work("second"))
        return order

    assert asyncio.run(scenario()) == ["first", "second"]
    assert box.leases() == []


def test_a_block_that_ends_while_the_daemon_is_down_is_released_on_its_return(box, lease):
    with lease("flux", memory="1MiB"):
        box.kill_daemon()
    box.restart()
    until(lambda: not box.leases())


def test_with_no_daemon_it_fails_at_once(tmp_path):
    async def enter():
        async with hostd.lease("flux", memory=1, state_dir=tmp_path):
            pass

    with (
        pytest.raises(hostd.DaemonUnreachableError, match="hostd serve"),
        hostd.lease("f", memory=1, state_dir=tmp_path),
    ):
        pass
    with pytest.raises(hostd.DaemonUnreachableError, match="hostd serve"):
        asyncio.run(enter())


def test_what_one_lease_leaves_behind_is_not_taken_for_anothers_use(box, lease):
    with ThreadPoolExecutor() as pool:
        idle = pool.submit(lease("idle", memory="100MiB").__enter__).result()
    with lease("loader", memory="100MiB"):
        model = b"x" * (100 * MIB)
    until(lambda: box.leases()[0]["used_bytes"] is not None)
    assert (len(model), box.memory()["promised_bytes"]) == pytest.approx((100 * MIB, 100 * MIB), rel=0.05)
    idle.__exit__()


def test_a_wait_that_is_cancelled_at_any_moment_leaks_nothing(box, lease):
    async def scenario():
        for tenths_of_a_ms in range(150):
            with suppress(TimeoutError):
                async with asyncio.timeout(tenths_of_a_ms / 10_000), lease("brief", memory=1):
                    pass

    asyncio.run(scenario())
    until(lambda: not box.leases())
