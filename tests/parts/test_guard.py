import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hostd.core.claims import HOST
from hostd.core.units import GIB
from hostd.daemon.events import Events
from hostd.daemon.guard import Guard, Remedies
from tests.support.fake_clock import Clock, on_fake_clock
from tests.support.world import World


class Rig:
    trouble = None

    """A box of 100 GiB, with a floor of 10 and one job that claims 20."""

    def __init__(self, store, mode):
        self.world, self.done, self.is_reading_stuck, self.lowest_gib = World(), [], False, 100
        self.world.ask("1", 20)
        self.world.leases["1"] = replace(self.world.leases["1"], job_id="1")
        job = SimpleNamespace(id="1", name="train")
        jobs = SimpleNamespace(unfinished={"1": job}, running=[job])
        remedies = Remedies(lambda: self.done.append("evict"), self._release, self._kill)
        self.guard = Guard(mode, store, Events(), jobs, remedies, self.ledger, self.available_bytes, self.read, Clock())

    def ledger(self):
        return replace(self.world.ledger, last_seen=dict(self.world.used))

    def available_bytes(self):
        return self.world.ledger.pools[HOST].available_bytes

    def read(self):
        if not self.is_reading_stuck:
            self.guard.review(self.ledger(), self.available_bytes())

    async def grow(self, gib_per_s, *, until_gib):
        used_gib = self.world.ledger.used.get("1", {HOST: 0})[HOST] / GIB
        while used_gib < until_gib and "kill" not in self.done:
            self.world.use("1", used_gib := used_gib + gib_per_s / 20)
            self.lowest_gib = min(self.lowest_gib, 100 - used_gib)
            await asyncio.sleep(1 / 20)

    @asynccontextmanager
    async def watched(self):
        async def keep_reading():
            while True:
                self.read()
                await asyncio.sleep(0.5)

        tasks = [asyncio.create_task(each) for each in (self.guard.keep_watch(), keep_reading())]
        yield self
        for task in tasks:
            task.cancel()

    def _release(self, is_real):
        self.done += ["release"] * is_real
        return ["chat"]

    def _kill(self, job_id, because, report):
        self.done.append("kill")
        report(self.trouble)
        self.world.end(job_id)


@on_fake_clock
async def test_a_runaway_meets_each_step_in_turn_and_never_reaches_critical(store):
    async with Rig(store, "on").watched() as rig:
        await rig.grow(1, until_gib=100)
        assert [each["step"] for each in rig.guard.actions] == ["hold", "evict", "release", "stop"]
        assert (rig.done, rig.lowest_gib > 1) == (["evict", "release", "kill"], True)
        assert rig.guard.alarm().code == "memory_falling"
        await asyncio.sleep(15)
        assert rig.guard.alarm() is None
    assert Rig(store, "on").guard.actions == rig.guard.actions


@on_fake_clock
async def test_a_job_that_fills_its_claim_however_fast_is_left_alone(store):
    async with Rig(store, "on").watched() as rig:
        rig.world.others = 68
        await asyncio.sleep(60)
        rig.done.clear()
        await rig.grow(20, until_gib=20)
        await asyncio.sleep(60)
        assert (rig.done, rig.guard.alarm()) == ([], None)


@on_fake_clock
async def test_it_acts_while_the_readings_are_stuck(store):
    async with Rig(store, "on").watched() as rig:
        await rig.grow(2, until_gib=60)
        rig.is_reading_stuck = True
        await rig.grow(2, until_gib=100)
        assert ("kill" in rig.done, rig.lowest_gib > 1) == (True, True)


@pytest.mark.parametrize(("mode", "recorded"), [("dry_run", 4), ("off", 0)])
@on_fake_clock
async def test_a_guard_that_is_not_on_does_nothing(store, mode, recorded):
    async with Rig(store, mode).watched() as rig:
        await rig.grow(1, until_gib=99.5)
        assert (rig.done, rig.guard.alarm()) == ([], None)
        assert ["would have" in each["message"] for each in rig.guard.actions] == [True] * recorded


@on_fake_clock
async def test_a_kill_that_failed_is_recorded_as_that(store):
    async with Rig(store, "on").watched() as rig:
        rig.trouble = "Docker did not kill it"
        await rig.grow(1, until_gib=100)
        assert "could not stop job" in rig.guard.actions[-1]["message"]
