"""Services on demand, with ten-minute starts unless a test says otherwise. The box can grant 90 GiB."""

import asyncio
from itertools import pairwise

import pytest

from hostd.core.claims import HOST
from hostd.core.services import Phase
from hostd.core.units import GIB
from hostd.planner.admit.plan import plan
from hostd.servers.server import ServiceError
from tests.support.fake_clock import Clock, on_fake_clock
from tests.support.service_rig import FakeServer, ServiceRig

MINUTE, HOUR = 60, 3600


def on_demand(name, gib, start_s=600, **config):
    return FakeServer(name, gib, start_s, is_up=False, on_demand=True, **config)


def up(rig):
    return [name for name, server in rig.servers.items() if server.is_up]


async def in_turn(rig, names):
    for name in names:
        assert isinstance(await rig.request(name), float)


async def keep_asking(rig, name, duration_s, pause_s):
    """Return each request's wait."""
    ends_at, waits = Clock().monotonic() + duration_s, []
    while Clock().monotonic() < ends_at:
        waits.append(await rig.request(name))
        await asyncio.sleep(pause_s)
    return waits


@on_fake_clock
async def test_as_many_stay_loaded_as_fit_and_no_more_are_released_than_needed(store):
    async with ServiceRig(
        store, on_demand("a", 30), on_demand("b", 30), on_demand("c", 25), on_demand("d", 20)
    ).running() as rig:
        await in_turn(rig, "abc")
        assert up(rig) == ["a", "b", "c"]
        await in_turn(rig, "d")
        assert up(rig) == ["b", "c", "d"]
        [swap] = rig.table.swaps
        assert (swap.service, swap.cause, swap.made_room_for, swap.freed_bytes) == ("a", "request", "d", 30 * GIB)


@on_fake_clock
async def test_a_quick_starter_goes_before_a_slow_one_that_was_used_longer_ago(store):
    async with ServiceRig(
        store, on_demand("a", 40), on_demand("b", 40, start_s=20), on_demand("c", 40)
    ).running() as rig:
        await in_turn(rig, "abc")
        assert up(rig) == ["a", "c"]


@on_fake_clock
async def test_one_that_is_returned_to_often_outlasts_one_used_once_since(store):
    async with ServiceRig(
        store, on_demand("a", 40), on_demand("b", 40), on_demand("c", 40), on_demand("e", 1)
    ).running() as rig:
        await in_turn(rig, "aeaeaebc")
        assert up(rig) == ["a", "c", "e"]


@on_fake_clock
async def test_the_floor_is_kept(store):
    async with ServiceRig(store, on_demand("a", 50), on_demand("b", 43)).running() as rig:
        await in_turn(rig, "ab")
        assert up(rig) == ["b"]


@pytest.mark.parametrize(("gib", "words"), [(75, "stopping fixed"), (150, "can never fit")])
@on_fake_clock
async def test_one_that_cannot_fit_anyway_is_refused_at_once_and_nothing_is_released(store, gib, words):
    async with ServiceRig(store, FakeServer("fixed", 20), on_demand("a", 10), on_demand("b", gib)).running() as rig:
        await in_turn(rig, "a")
        asked_at, refused = Clock().monotonic(), await rig.request("b")
        assert Clock().monotonic() - asked_at < 1
        assert words in str(refused.reason or refused.detail)
        await asyncio.sleep(HOUR)
        assert (up(rig), rig.table.get("b").phase) == (["fixed", "a"], Phase.WATCHED)


@on_fake_clock
async def test_a_running_request_is_never_cut_and_waiting_for_it_is_not_held_against_max_wait(store):
    async with ServiceRig(store, on_demand("a", 70), on_demand("b", 70)).running() as rig:
        long = asyncio.create_task(rig.request("a", HOUR))
        await asyncio.sleep(700)
        assert await rig.request("b") == pytest.approx(HOUR - 100 + 600, abs=30)
        await long


@pytest.mark.parametrize(("start_s", "pause_s"), [(3, 0), (3, 2), (600, 25)])
@on_fake_clock
async def test_busy_apps_take_turns_that_are_long_against_the_swap_and_none_starves(store, start_s, pause_s):
    servers = [on_demand(name, 70, start_s) for name in "abc"]
    async with ServiceRig(store, *servers).running() as rig:
        clients = await asyncio.gather(*(keep_asking(rig, name, 30 * start_s, pause_s) for name in "aabbcc"))
    starts = sorted((at, each.name) for each in servers for at in each.times_of("start"))
    assert "".join(name for _, name in starts[:6]) == "abcabc"
    assert all(later - earlier >= 5 * start_s for (earlier, _), (later, _) in pairwise(starts[:6]))
    assert max(map(max, clients)) < 3 * (5 * start_s + 10)


@on_fake_clock
async def test_a_busy_one_stays_if_the_caller_that_wanted_its_memory_hangs_up(store):
    async with ServiceRig(store, a := on_demand("a", 70, 5), on_demand("b", 70)).running() as rig:
        long = asyncio.create_task(rig.request("a", HOUR))
        await asyncio.sleep(MINUTE)
        other = asyncio.create_task(rig.request("b"))
        await asyncio.sleep(MINUTE)
        assert rig.table.get("a").phase is Phase.YIELDING
        other.cancel()
        assert await rig.request("a") < 10
        await long
        assert a.times_of("release") == []


@on_fake_clock
async def test_memory_that_shows_late_makes_no_other_leave_and_refuses_nobody(store):
    async with ServiceRig(
        store, a := on_demand("a", 60, 5), on_demand("b", 20), on_demand("c", 20, 5)
    ).running() as rig:
        a.late_s = 10
        await in_turn(rig, "bac")
        assert up(rig) == ["b", "c"]


@on_fake_clock
async def test_an_idle_one_is_unloaded_after_its_time_and_stays_down(store):
    async with ServiceRig(store, a := on_demand("a", 10, unload_after="30m")).running() as rig:
        await rig.request("a", HOUR)
        idle_since = Clock().monotonic()
        await asyncio.sleep(3 * HOUR)
        assert a.times_of("release") == [pytest.approx(idle_since + 30 * MINUTE, abs=6)]
        assert (up(rig), [each.cause for each in rig.table.swaps]) == ([], ["idle"])


@on_fake_clock
async def test_a_failed_start_is_its_callers_answer_and_a_later_request_tries_again(store):
    async with ServiceRig(store, a := on_demand("a", 10)).running() as rig:
        a.failing.add("start")
        assert "its start failed" in (await rig.request("a")).detail
        a.failing.clear()
        await asyncio.sleep(HOUR)
        assert len(a.times_of("start")) == 1
        await in_turn(rig, "a")


@on_fake_clock
async def test_one_that_could_not_be_started_again_is_not_released(store):
    async with ServiceRig(store, a := on_demand("a", 70), on_demand("b", 70)).running() as rig:
        await in_turn(rig, "a")
        a.failing.add("model")
        assert ((await rig.request("b")).reason.code, up(rig)) == ("memory_held", ["a"])


@on_fake_clock
async def test_the_owners_stop_holds_against_requests(store):
    async with ServiceRig(store, on_demand("a", 10)).running() as rig:
        rig.controllers["a"].command("stop")
        await asyncio.sleep(MINUTE)
        assert ((await rig.request("a")).phase, up(rig)) == (Phase.STOPPED, [])


@on_fake_clock
async def test_a_brief_job_gets_the_memory_after_thirty_idle_seconds_and_a_long_one_does_not(store):
    async with ServiceRig(store, on_demand("a", 70)).running() as rig:
        await in_turn(rig, "a")
        idle_since = Clock().monotonic()
        long, brief = rig.submit("long", 60, HOUR), rig.submit("brief", 60, MINUTE)
        await asyncio.sleep(10)
        assert plan(rig.snapshot(), [rig.queue.waiter("brief")]).decisions["brief"].code == "waits_for_idle"
        assert await brief == pytest.approx(idle_since + 35, abs=6)
        assert [(each.cause, each.made_room_for) for each in rig.table.swaps] == [("job", "brief")]
        long.cancel()


@on_fake_clock
async def test_a_job_gets_its_turn_between_two_busy_apps_and_they_go_on(store):
    async with ServiceRig(store, on_demand("a", 70, 60), on_demand("b", 70, 60)).running() as rig:
        clients = asyncio.gather(*(keep_asking(rig, name, HOUR, 1) for name in "ab"))
        await asyncio.sleep(2 * MINUTE)
        long = rig.submit("long", 60, HOUR)
        jobs = [rig.submit(f"job {number}", 60, 3 * MINUTE) for number in range(3)]
        started_at = await asyncio.gather(*jobs)
        assert started_at[0] < 15 * MINUTE
        assert all(later - earlier > 5 * MINUTE for earlier, later in pairwise(started_at))
        assert [each for waits in await clients for each in waits if not isinstance(each, float)] == []
        long.cancel()


def lender(**terms):
    return FakeServer("chat", 70, 60, lend={"by": "stop", "after_idle": "1m", "max_swaps": 0} | terms)


@on_fake_clock
async def test_one_on_demand_borrows_from_an_idle_lender_outside_its_swaps(store):
    async with ServiceRig(store, lender(), on_demand("a", 70, 60)).running() as rig:
        assert await rig.request("a") == pytest.approx(2 * MINUTE, abs=20)
        assert (rig.table.get("chat").phase, rig.table.get("chat").record.swaps) == (Phase.LENT, [])
        await in_turn(rig, ["chat"])
        assert up(rig) == ["chat"]


@on_fake_clock
async def test_a_lender_in_steady_use_keeps_its_memory(store):
    async with ServiceRig(store, lender(), on_demand("a", 70)).running() as rig:
        chat = asyncio.create_task(keep_asking(rig, "chat", HOUR, 20))
        refused = await rig.request("a")
        assert (refused.reason.code, refused.reason.services) == ("waits_for_idle", ("chat",))
        assert max(await chat) == 0


@on_fake_clock
async def test_another_service_does_not_borrow_and_is_told_how_it_could(store):
    async with ServiceRig(store, lender(), FakeServer("coder", 70, is_up=False)).running() as rig:
        assert "set 'on_demand: true' for it" in str((await rig.request("coder")).reason)
        assert up(rig) == ["chat"]


@on_fake_clock
async def test_a_restart_waits_for_running_requests_and_holds_new_ones(store):
    async with ServiceRig(store, chat := FakeServer("chat", 70, drain_timeout="2h")).running() as rig:
        running = asyncio.create_task(rig.request("chat", HOUR))
        await asyncio.sleep(1)
        rig.controllers["chat"].command("restart")
        assert await rig.request("chat") == pytest.approx(HOUR + 600, abs=10)
        assert (await running, [step for step, _ in chat.journal]) == (0, ["release", "start"])


@on_fake_clock
async def test_a_restart_cuts_a_start_short(store):
    async with ServiceRig(store, a := on_demand("a", 70)).running() as rig:
        rig.controllers["a"].command("start")
        await asyncio.sleep(MINUTE)
        a.is_up = True  # its process is there, and never gets ready
        await asyncio.sleep(MINUTE)
        rig.controllers["a"].command("restart")
        await in_turn(rig, "a")
        assert [step for step, _ in a.journal] == ["start", "release", "start"]


@on_fake_clock
async def test_one_that_fits_need_not_wait_while_another_swap_awaits_a_long_request(store):
    async with ServiceRig(store, on_demand("a", 60, 5), on_demand("b", 60, 5), on_demand("e", 1, 2)).running() as rig:
        long = asyncio.create_task(rig.request("a", HOUR))
        await asyncio.sleep(MINUTE)
        other = asyncio.create_task(rig.request("b"))
        await asyncio.sleep(MINUTE)
        assert await rig.request("e") < 10
        assert await other < HOUR
        await long


@on_fake_clock
async def test_an_idle_one_gives_way_at_once_while_another_swap_awaits_a_turn(store):
    servers = on_demand("a", 60), on_demand("b", 60), on_demand("d", 25, 2), on_demand("e", 25, 2)
    async with ServiceRig(store, *servers).running() as rig:
        await in_turn(rig, "da")
        busy = asyncio.create_task(keep_asking(rig, "a", 5 * MINUTE, 1))
        await asyncio.sleep(10)
        other = asyncio.create_task(rig.request("b"))
        await asyncio.sleep(MINUTE)
        assert (await rig.request("e") < 20, up(rig)) == (True, ["a", "e"])
        await asyncio.gather(busy, other)


@on_fake_clock
async def test_one_on_demand_waits_for_a_lender_that_is_starting(store):
    chat = FakeServer("chat", 70, 20, is_up=False, lend={"by": "stop", "after_idle": "1m"})
    async with ServiceRig(store, chat, on_demand("a", 70, 5)).running() as rig:
        first = asyncio.create_task(rig.request("chat"))
        await asyncio.sleep(5)
        await in_turn(rig, "a")
        await first


@on_fake_clock
async def test_a_start_that_fails_early_does_not_stand_for_the_start_up_peak(store):
    async def fail(rest, share):
        a.gib, a.is_up = 0.5, True
        await asyncio.sleep(12)
        a.is_up = False
        raise ServiceError("it could not fetch its model")

    a = on_demand("a", 60, kind="vllm")
    a.restore = fail
    async with ServiceRig(store, a).running() as rig:
        failed = await rig.request("a")
        assert failed.start_peak_bytes(rig.ledger().pools[HOST]) == pytest.approx(100 * GIB / 6)
