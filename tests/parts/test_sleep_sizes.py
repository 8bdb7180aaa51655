"""What hostd learns of how much a server's sleep frees. Too little, and it would never lend that server again."""

import asyncio

import pytest

from hostd.core.services import Event
from hostd.servers.record import StartRecord
from tests.support.fake_clock import Clock, on_fake_clock
from tests.support.service_rig import FakeServer, ServiceRig
from tests.support.world import host

MINUTE = 60
AWAKE_GIB, SLEEP_S = 70, 5


class Sleeper(FakeServer):
    def __init__(self, asleep_gib):
        super().__init__("chat", AWAKE_GIB, kind="vllm", lend={"by": "sleep"})
        self.asleep_gib = asleep_gib

    async def release(self, by):
        await self._step("release", SLEEP_S)
        self.gib = self.asleep_gib

    async def restore(self, rest, share):
        self.gib = AWAKE_GIB
        return StartRecord(Clock().time(), 0), None


async def lendable_once_awake(rig):
    await rig.call("chat")
    await asyncio.sleep(MINUTE)
    return [each.frees for each in rig.snapshot().lenders]


@pytest.mark.parametrize(("asleep_gib", "lendable"), [(10, [host(60)]), (AWAKE_GIB, [])])
@on_fake_clock
async def test_what_a_sleep_does_not_free_is_not_lent_again(store, asleep_gib, lendable):
    async with ServiceRig(store, Sleeper(asleep_gib)).running() as rig:
        rig.controllers["chat"].send(Event.LEND)
        await asyncio.sleep(MINUTE)
        assert await lendable_once_awake(rig) == lendable


@on_fake_clock
async def test_memory_that_a_wake_by_hand_took_is_still_lendable(store):
    async with ServiceRig(store, chat := Sleeper(10)).running() as rig:
        rig.controllers["chat"].send(Event.LEND)
        await asyncio.sleep(MINUTE)
        chat.gib = AWAKE_GIB
        await asyncio.sleep(MINUTE)
        assert await lendable_once_awake(rig) == [host(60)]


@pytest.mark.parametrize("reading_s", [1, 2.9])
@on_fake_clock
async def test_a_reading_from_before_a_sleep_ended_teaches_nothing(store, reading_s):
    async with ServiceRig(store, chat := Sleeper(10)).running() as rig:
        rig.controllers["chat"].send(Event.LEND)
        while not chat.times_of("release"):
            await asyncio.sleep(0.01)
        await asyncio.sleep(SLEEP_S - 0.5)
        rig.reading_s = reading_s
        rig.queue.wake()
        await asyncio.sleep(reading_s + 0.2)  # that reading is in, and the next is not
        assert await lendable_once_awake(rig) == [host(AWAKE_GIB)]


@on_fake_clock
async def test_readings_that_are_stuck_all_through_a_sleep_teach_nothing(store):
    async with ServiceRig(store, chat := Sleeper(10)).running() as rig:
        await asyncio.sleep(MINUTE)
        rig.is_stuck = True
        rig.controllers["chat"].send(Event.LEND)
        await asyncio.sleep(MINUTE)
        chat.gib = AWAKE_GIB  # woken by hand, since hostd grants nothing meanwhile
        rig.is_stuck = False
        assert await lendable_once_awake(rig) == [host(AWAKE_GIB)]
