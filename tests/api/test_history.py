import asyncio
from contextlib import asynccontextmanager, closing

import pytest

from hostd.api.history import BoxHistory
from hostd.core.swaps import Cause, Swap
from hostd.core.units import GIB
from hostd.store.database import Store
from tests.support.box import until
from tests.support.fake_clock import EPOCH, Clock, on_fake_clock
from tests.support.world import World


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "db")) as store:
        yield store


@pytest.fixture
def world():
    return World(total_gib=100, floor=10, others=20)


@asynccontextmanager
async def sampling(store, world, clock=None):
    history = BoxHistory(store, lambda: world.ledger, list, clock or Clock())
    task = asyncio.create_task(history.run())
    yield history
    task.cancel()
    await asyncio.wait([task])


async def hold(world, gib, duration_s):
    world.others = gib
    await asyncio.sleep(duration_s)
    world.others = 20


def spans(history):
    """Return each sample's start, end and grantable GiB."""
    samples = history.read()["samples"]
    return [(each["since"] - EPOCH, each["until"] - EPOCH, each["grantable_bytes"] / GIB) for each in samples]


def as_stored(store):
    return spans(BoxHistory(store, None, list, Clock()))


@on_fake_clock
async def test_each_minute_keeps_its_tightest_moment(store, world):
    async with sampling(store, world) as history:
        for gib, duration_s in [(20, 13), (80, 2), (20, 60), (30, 2), (20, 62)]:
            await hold(world, gib, duration_s)
        assert spans(history) == [(0, 60, 10), (60, 120, 60), (120, 138, 70)]


@pytest.mark.parametrize(("away_s", "next_since"), [(1, 9), (100, 109)], ids=["a reload", "an outage"])
@on_fake_clock
async def test_the_last_minute_outlasts_a_stop_and_only_an_outage_leaves_a_gap(store, world, away_s, next_since):
    async with sampling(store, world):
        for gib, duration_s in [(20, 1), (20.5, 4), (20, 4)]:
            await hold(world, gib, duration_s)
    await asyncio.sleep(away_s)
    async with sampling(store, world):
        await asyncio.sleep(5)
    assert as_stored(store) == [(0, 9, 69.5), (next_since, 14 + away_s, 70)]


@on_fake_clock
async def test_a_peak_is_stored_at_once_in_case_the_daemon_is_killed(store, world):
    async with sampling(store, world):
        await hold(world, 20, 5)
        await hold(world, 32, 8)
        assert as_stored(store) == [(0, 6, 58)]


@on_fake_clock
async def test_a_frozen_daemon_leaves_a_gap(store, world):
    class Skipping(Clock):
        def time(self):
            return super().time() + 100 * (self.monotonic() > 5)

    async with sampling(store, world, Skipping()) as history:
        await asyncio.sleep(9)
        assert spans(history) == [(0, 4, 70), (106, 108, 70)]


@on_fake_clock
async def test_it_has_every_swap_of_the_day(store):
    swaps = [Swap(EPOCH - 1800 * ago + 1, "chat", None, Cause.IDLE, None, GIB) for ago in range(60, 0, -1)]
    assert len(BoxHistory(store, None, lambda: swaps, Clock()).read()["swaps"]) == 48


def test_the_daemon_samples_by_itself(box):
    box.start().client.acquire("flux", memory="1GiB")
    until(lambda: any(each["promised_bytes"] == GIB for each in box.request("GET", "/v1/history").body["samples"]))
