import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import pytest

from hostd.core.claims import HOST
from hostd.core.units import GIB
from hostd.daemon.events import Events
from hostd.daemon.faults import Faults
from hostd.daemon.guard.guard import Guard, Remedies
from hostd.daemon.guard.lookout import Lookout
from hostd.daemon.monitor.glance import Sight
from hostd.errors import HostdError
from tests.support.fake_clock import Clock, on_fake_clock
from tests.support.world import World

STEPS_PER_S = 50


class Rig:
    """A box of 113 GiB, with a floor of 8 and one job that claims 20. The guard's two halves share one loop."""

    def __init__(self, store, mode="on"):
        self.world, self.done, self.lowest_gib = World(113, floor=8), [], 113
        self.idle_gib, self.trouble, self.overshot = {"chat": 10}, None, None
        self.is_glance_stuck = self.are_rounds_stuck = False
        self.end_service = self.world.services.pop
        self.add_job("1", 20)
        remedies = Remedies(
            evict=lambda: self.done.append("evict"),
            idle_services=lambda: {name: gib * GIB for name, gib in self.idle_gib.items()},
            release=lambda name: self.done.append(f"release {name}"),
            job_killers=lambda: {name: ("train", partial(self._kill, name)) for name in self.world.leases},
            note_killed_job=lambda *_: None,
            service_killers=lambda: {name: partial(self._kill, name) for name in self.world.services},
            note_killed_service=lambda name, why, peak_bytes, overshot: setattr(self, "overshot", overshot),
        )
        self.lookout, faults = Lookout(self.available_bytes, Clock()), Faults()
        self.guard = Guard(
            mode, self.lookout, store, Events(faults), remedies, self.ledger, lambda *_: self._glance, faults, Clock()
        )

    @property
    def steps(self):
        return [each["step"] for each in self.guard.actions]

    def add_job(self, name, claim_gib):
        self.world.ask(name, claim_gib)
        self.world.leases[name] = replace(self.world.leases[name], job_id=name)

    def ledger(self):
        return self.world.ledger

    def available_bytes(self):
        return self.world.ledger.pools[HOST].available_bytes

    async def grow(self, gib_per_s, *, until_gib, name="1", **start):
        """With `start`, it is a starting service that grows."""
        used = self.world.services[name].used if start else self.world.used.get(name, {HOST: 0})
        used_gib = used[HOST] / GIB
        while used_gib < until_gib and f"kill {name}" not in self.done:
            used_gib = min(until_gib, used_gib + gib_per_s / STEPS_PER_S)
            if start:
                self.world.serve(name, used=used_gib, starting=True, **start)
            else:
                self.world.use(name, used_gib)
            self.lowest_gib = min(self.lowest_gib, self.available_bytes() / GIB)
            await asyncio.sleep(1 / STEPS_PER_S)

    async def begin_start(self, **start):
        self.world.serve("big", used=0, starting=True, **start)
        await asyncio.sleep(2)

    @asynccontextmanager
    async def watched(self):
        async def take_rounds():
            while not self.are_rounds_stuck:
                self.guard.brief()
                await asyncio.sleep(0.5)

        self.guard.listen()
        tasks = [asyncio.create_task(each) for each in (self.lookout.run(), take_rounds())]
        yield self
        for task in tasks:
            task.cancel()

    async def _glance(self):
        await asyncio.sleep(3600 * self.is_glance_stuck)
        return Sight(self.ledger())

    async def _kill(self, name):
        """Its memory comes back ten seconds later, as on a real GB10."""
        self.done.append(f"kill {name}")
        if self.trouble:
            raise HostdError(self.trouble)
        end = self.end_service if name in self.world.services else self.world.end
        asyncio.get_running_loop().call_later(10, end, name)


@on_fake_clock
async def test_a_runaway_meets_each_step_in_turn_and_never_reaches_critical(store):
    async with Rig(store).watched() as rig:
        await rig.grow(1, until_gib=113)
        assert rig.steps == ["hold", "evict", "release", "stop"]
        assert (rig.done, rig.lowest_gib > 1) == (["evict", "release chat", "kill 1"], True)
        assert rig.lookout.alarm.code == "memory_falling"
        await asyncio.sleep(15)
        assert rig.lookout.alarm is None
    assert Rig(store).guard.actions == rig.guard.actions


@on_fake_clock
async def test_a_fast_runaway_is_killed_and_nothing_else_is_given_up(store):
    async with Rig(store).watched() as rig:
        rig.idle_gib = {"chat": 10, "coder": 10, "embed": 1}
        rig.add_job("2", 1)
        rig.world.use("2", 2)
        await rig.grow(14, until_gib=111)
        await asyncio.sleep(30)
        assert (rig.done, rig.lowest_gib > 1) == (["kill 1"], True)


@on_fake_clock
async def test_a_strangers_fall_releases_no_more_services_than_would_end_it(store):
    async with Rig(store).watched() as rig:
        rig.idle_gib, rig.world.others = {"embed": 1, "chat": 10, "speech": 2}, 103
        await asyncio.sleep(30)
        rig.done.clear()
        while not any("release" in each for each in rig.done):
            rig.world.others += 1 / STEPS_PER_S
            await asyncio.sleep(1 / STEPS_PER_S)
        rig.world.others -= 10
        await asyncio.sleep(30)
        assert rig.done == ["evict", "release chat"]


@on_fake_clock
async def test_two_runaways_are_both_stopped_in_time(store):
    async with Rig(store).watched() as rig:
        rig.add_job("2", 20)
        await asyncio.gather(rig.grow(7, until_gib=113), rig.grow(7, until_gib=113, name="2"))
        assert (sorted(rig.done), rig.lowest_gib > 1) == (["kill 1", "kill 2"], True)


@on_fake_clock
async def test_a_job_that_fills_its_claim_however_fast_is_left_alone(store):
    async with Rig(store).watched() as rig:
        rig.world.others = 83
        await asyncio.sleep(60)
        rig.done.clear()
        await rig.grow(20, until_gib=20)
        await asyncio.sleep(60)
        assert (rig.done, rig.lookout.alarm) == ([], None)


@pytest.mark.parametrize("what", ["is_glance_stuck", "are_rounds_stuck"])
@on_fake_clock
async def test_it_acts_while_the_daemon_or_the_driver_is_stuck(store, what):
    async with Rig(store).watched() as rig:
        await rig.grow(2, until_gib=60)
        setattr(rig, what, True)
        await rig.grow(2, until_gib=113)
        assert ("kill 1" in rig.done, rig.lowest_gib > 1) == (True, True)


@pytest.mark.parametrize("is_glance_stuck", [False, True])
@pytest.mark.parametrize("gib_per_s", [0.17, 2, 14])
@pytest.mark.parametrize("share", [85, 97, 108])
@on_fake_clock
async def test_a_start_that_overshoots_is_stopped_above_critical(store, share, gib_per_s, is_glance_stuck):
    async with Rig(store).watched() as rig:
        await rig.begin_start(share=share, peak=min(20, 121 - share))
        rig.is_glance_stuck, start = is_glance_stuck, {"name": "big", "share": share, "peak": min(20, 121 - share)}
        await rig.grow(14, until_gib=share, **start)
        assert rig.done == []
        await rig.grow(gib_per_s, until_gib=share + 29, **start)
        assert ("kill big" in rig.done, rig.lowest_gib > 1, rig.overshot) == (True, True, True)


@pytest.mark.parametrize("is_glance_stuck", [False, True])
@pytest.mark.parametrize(("share", "peak"), [(85, 20), (108.3, 13)])
@on_fake_clock
async def test_a_start_shaped_like_a_real_one_is_left_alone(store, share, peak, is_glance_stuck):
    async with Rig(store).watched() as rig:
        await rig.begin_start(share=share, peak=peak)
        rig.is_glance_stuck = is_glance_stuck
        await rig.grow(14, until_gib=min(share, 88), name="big", share=share, peak=peak)
        await rig.grow(0.17, until_gib=108.3, name="big", share=share, peak=peak)
        await asyncio.sleep(30)
        assert rig.steps == []


@on_fake_clock
async def test_a_job_that_fills_its_claim_is_not_held_against_a_start(store):
    async with Rig(store).watched() as rig:
        await rig.begin_start(share=85, peak=0)
        await rig.grow(14, until_gib=20)
        await rig.grow(14, until_gib=85, name="big", share=85, peak=0)
        await asyncio.sleep(30)
        assert (rig.steps, round(rig.lowest_gib)) == ([], 8)


@pytest.mark.parametrize(("stranger_gib", "is_killed"), [(33, False), (43, True)])
@on_fake_clock
async def test_a_start_within_its_size_goes_for_a_stranger_only_at_the_last_moment(store, stranger_gib, is_killed):
    async with Rig(store).watched() as rig:
        await rig.begin_start(share=70, peak=0)
        await rig.grow(14, until_gib=70, name="big", share=70, peak=0)
        await asyncio.sleep(15)
        for _ in range(round(stranger_gib / 14 * STEPS_PER_S)):
            rig.world.others += 14 / STEPS_PER_S
            await asyncio.sleep(1 / STEPS_PER_S)
        assert ("kill big" in rig.done) == is_killed


@on_fake_clock
async def test_a_start_within_its_size_survives_a_reading_that_overstates_its_use(store):
    async with Rig(store).watched() as rig:
        await rig.begin_start(share=108.3, peak=13)
        await rig.grow(14, until_gib=71, name="big", share=108.3, peak=13)
        rig.world.serve("big", used=74, starting=True, share=108.3, peak=13)
        rig.world.others = -3
        await asyncio.sleep(1)
        rig.world.others = 0
        await rig.grow(7, until_gib=108.3, name="big", share=108.3, peak=13)
        assert ("kill big" in rig.done, round(rig.lowest_gib, 1)) == (False, 4.7)


@on_fake_clock
async def test_a_server_that_is_restarted_between_two_readings_is_stopped_again(store):
    async with Rig(store).watched() as rig:
        rig.end_service = lambda name: rig.world.serve(name, used=0)
        for _ in range(2):
            rig.done.clear()
            await rig.begin_start(share=85, peak=20)
            await rig.grow(14, until_gib=113, name="big", share=85, peak=20)
            assert ("kill big" in rig.done, rig.lowest_gib > 1) == (True, True)
            await asyncio.sleep(15)


@pytest.mark.parametrize(("mode", "steps"), [("dry_run", ["hold", "evict", "release", "stop"]), ("off", [])])
@on_fake_clock
async def test_a_guard_that_is_not_on_does_nothing(store, mode, steps):
    async with Rig(store, mode).watched() as rig:
        await rig.grow(1, until_gib=112.5)
        assert (rig.done, rig.lookout.alarm, rig.steps) == ([], None, steps)
        assert all("would have" in each["message"] for each in rig.guard.actions)


@on_fake_clock
async def test_a_kill_that_failed_is_recorded_as_that(store):
    async with Rig(store).watched() as rig:
        rig.trouble = "Docker did not kill it"
        await rig.grow(1, until_gib=113)
        assert "could not stop job 1 (train), since Docker did not kill it" in rig.guard.actions[-1]["message"]
