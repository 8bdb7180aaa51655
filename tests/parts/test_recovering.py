"""What a service's controller does about a runaway, a crash, a disturbed start and requests that never end."""

import asyncio
from dataclasses import replace
from itertools import pairwise

import pytest

from hostd.core.claims import HOST
from hostd.core.services import Event, Phase
from hostd.core.units import GIB
from hostd.machine import procfs
from hostd.servers.advice import advice_for
from hostd.servers.server import DisturbedError, ServiceError
from tests.support.fake_clock import Clock, on_fake_clock
from tests.support.service_rig import FakeServer, ServiceRig

MINUTE, HOUR = 60, 3600
WHY = "the guard stopped it, since it ran away"


class Mortal(FakeServer):
    """Its start fails the moment that it is killed. Its first `disturbances` starts are disturbed."""

    disturbances = 0

    def __init__(self, gib=70, is_up=False, **config):
        super().__init__("chat", gib, 100, is_up, **{"kind": "vllm"} | config)
        self._is_killed = asyncio.Event()

    async def kill(self):
        await super().kill()
        self._is_killed.set()

    async def restore(self, rest, share):
        self._is_killed.clear()
        if self.disturbances:
            self.disturbances -= 1
            await self._step("start", 50)
            raise DisturbedError("a neighbour freed memory")
        starting, killed = map(asyncio.create_task, (super().restore(rest, share), self._is_killed.wait()))
        try:
            await asyncio.wait([starting, killed], return_when=asyncio.FIRST_COMPLETED)
            if starting.done():
                return starting.result()
            raise ServiceError("its command exited with code 137")
        finally:
            starting.cancel()
            killed.cancel()


def warnings(rig):
    notices = advice_for(rig.table.get("chat"), rig.ledger().pools[HOST], Clock().monotonic())
    return {each["code"]: each["message"] for each in notices}


async def run_away(rig, has_passed_claim=True, hears_first=True):
    await asyncio.sleep(10)
    controller = rig.controllers["chat"]
    assert controller.is_guarded
    kill = controller.killer()
    if not hears_first:
        await kill()
        await asyncio.sleep(1)
    controller.note_runaway("it ran away", 95 * GIB, has_passed_claim)
    await kill()
    await asyncio.sleep(1)


@pytest.mark.parametrize("on_demand", [False, True])
@pytest.mark.parametrize("hears_first", [False, True])
@on_fake_clock
async def test_a_runaways_callers_hear_why_and_only_its_owner_starts_it_again(store, hears_first, on_demand):
    async with ServiceRig(store, chat := Mortal(on_demand=on_demand)).running() as rig:
        request = asyncio.create_task(rig.request("chat"))
        await run_away(rig, hears_first=hears_first)
        told = request.result().detail
        assert told.startswith(f"{WHY}; it needs at least 95.0 GiB, so start it with --gpu-memory-utilization 0.65 ")
        await asyncio.sleep(HOUR)
        assert (await rig.request("chat")).detail == told
        rig.controllers["chat"].command("stop")
        rig.table.remember("chat", boot_id="an earlier boot")
    async with ServiceRig(store, chat).running() as rig:
        assert (await rig.request("chat")).detail == told
        assert (rig.table.get("chat").record.boot_id, len(chat.times_of("start"))) == (procfs.boot_id(), 1)
        assert told in warnings(rig)["service"]
        rig.controllers["chat"].command("start")
        await asyncio.sleep(HOUR)
        assert (await rig.request("chat"), warnings(rig)) == (0, {})


@on_fake_clock
async def test_a_runaways_overshoot_carries_over_to_a_smaller_share_until_a_start_is_measured(store):
    async with ServiceRig(store, Mortal()).running() as rig:
        rig.controllers["chat"].command("start")
        await run_away(rig)
    async with ServiceRig(store, Mortal(40)).running() as rig:
        rig.controllers["chat"].command("start")
        await asyncio.sleep(10)
        assert rig.ledger().promised[HOST] == (40 + 25) * GIB
        await asyncio.sleep(HOUR)
        assert rig.table.get("chat").record.overshoot_bytes == 0


@on_fake_clock
async def test_a_lent_service_that_runs_away_on_its_way_back_is_owed_nothing(store):
    async with ServiceRig(store, chat := Mortal(is_up=True, lend={"by": "stop"})).running() as rig:
        rig.controllers["chat"].send(Event.LEND)
        await asyncio.sleep(MINUTE)
        rig.controllers["chat"].send(Event.START)
        await run_away(rig)
        await asyncio.sleep(HOUR)
        assert (len(chat.times_of("start")), rig.snapshot().lenders, rig.world.grantable) == (1, [], 90)


@pytest.mark.parametrize("hears_first", [False, True])
@on_fake_clock
async def test_a_start_that_was_killed_for_a_neighbours_memory_is_tried_again(store, hears_first):
    async with ServiceRig(store, chat := Mortal()).running() as rig:
        rig.controllers["chat"].command("start")
        await run_away(rig, has_passed_claim=False, hears_first=hears_first)
        assert rig.table.get("chat").detail == WHY
        await asyncio.sleep(HOUR)
        assert (chat.is_up, len(chat.times_of("start")), rig.table.get("chat").record.overshoot_bytes) == (True, 2, 0)


@pytest.mark.parametrize(("guard", "is_up"), [(False, True), (True, False), (True, True)])
@on_fake_clock
async def test_the_guard_may_kill_a_serving_server_only_if_the_config_says_so(store, guard, is_up):
    async with ServiceRig(store, Mortal(is_up=is_up, guard=guard)).running() as rig:
        assert rig.controllers["chat"].is_guarded == (guard and is_up)


@on_fake_clock
async def test_a_start_that_goes_on_after_its_launcher_gave_up_is_still_guarded(store):
    async with ServiceRig(store, chat := Mortal()).running() as rig:
        chat.failing = {"start"}
        (controller := rig.controllers["chat"]).command("start")
        await asyncio.sleep(10)
        assert (controller.service.goal, controller.is_guarded) == (None, False)
        chat.is_up, chat.answers = True, False
        await run_away(rig)
        assert "will not start it again" in controller.service.detail


@on_fake_clock
async def test_a_halted_service_that_is_started_by_hand_is_in_use_again(store):
    async with ServiceRig(store, chat := Mortal(is_up=True, guard=True)).running() as rig:
        await run_away(rig)
        await asyncio.sleep(MINUTE)
        assert rig.table.get("chat").phase is Phase.HALTED
        chat.is_up = True
        await asyncio.sleep(MINUTE)
        assert (await rig.request("chat"), warnings(rig)) == (0, {})


async def crash_once_up(rig, chat, after_s=5):
    while not chat.is_up:
        await asyncio.sleep(1)
    await asyncio.sleep(after_s)
    chat.is_up = False
    chat.journal.append(("crash", Clock().monotonic()))
    rig.queue.wake()


@on_fake_clock
async def test_a_command_that_keeps_crashing_is_restarted_at_longer_gaps_until_it_has_been_steady(store):
    async with ServiceRig(store, chat := Mortal()).running() as rig:
        rig.controllers["chat"].command("start")
        for _ in range(4):
            await crash_once_up(rig, chat)
        await asyncio.sleep(1)
        assert "has crashed 4 times in a row, and hostd will start it again: its command" in warnings(rig)["crashed"]
        await crash_once_up(rig, chat, after_s=HOUR)
        await asyncio.sleep(HOUR)
        gaps_s = [round(then - at) for (step, at), (_, then) in pairwise(chat.journal) if step == "crash"]
        assert (gaps_s, "chat crashed, and it is up again" in warnings(rig)["crashed"]) == ([2, 8, 32, 128, 2], True)


@pytest.mark.parametrize("is_restart", [True, False], ids=["restart", "crash"])
@on_fake_clock
async def test_a_service_that_is_down_for_a_restart_is_restarting_and_one_that_crashed_is_not(store, is_restart):
    async with ServiceRig(store, chat := Mortal()).running() as rig:
        await rig.request("chat")
        if is_restart:
            rig.controllers["chat"].command("restart")
        else:
            await crash_once_up(rig, chat)
        while_down = set()
        while (service := rig.table.get("chat")).phase is not Phase.STARTING:
            if service.state(Clock().monotonic()) == "down":
                while_down.add(service.is_restarting)
            await asyncio.sleep(0.001)
        await asyncio.sleep(HOUR)
        assert (while_down, chat.is_up, rig.table.get("chat").is_restarting) == ({is_restart}, True, False)


@on_fake_clock
async def test_a_crash_while_no_daemon_ran_is_followed_by_starts_until_one_works(store):
    async with ServiceRig(store, chat := Mortal()).running() as rig:
        await rig.request("chat")
    chat.is_up, chat.failing = False, {"start"}
    async with ServiceRig(store, chat).running() as rig:
        await asyncio.sleep(MINUTE)
        chat.failing.clear()
        await asyncio.sleep(HOUR)
        assert (chat.is_up, len(chat.times_of("start"))) == (True, 5)


@on_fake_clock
async def test_a_crashed_service_on_demand_waits_for_the_next_request_with_a_warning(store):
    async with ServiceRig(store, chat := Mortal(on_demand=True)).running() as rig:
        await rig.request("chat")
        await crash_once_up(rig, chat)
        await asyncio.sleep(HOUR)
        assert (chat.is_up, "the next request will start it" in warnings(rig)["crashed"]) == (False, True)
        assert await rig.request("chat") == pytest.approx(100, abs=1)


@pytest.mark.parametrize("ending", ["stop", "reboot", "container"])
@on_fake_clock
async def test_what_is_no_crash_of_hostds_own_command_is_left_down(store, ending):
    chat = Mortal(**{"command": None, "container": "c"} if ending == "container" else {})
    async with ServiceRig(store, chat).running() as rig:
        await rig.request("chat")
        if ending == "stop":
            rig.controllers["chat"].command("stop")
            await asyncio.sleep(MINUTE)
        if ending == "reboot":
            rig.table.remember("chat", boot_id="an earlier boot")
    chat.is_up = False
    async with ServiceRig(store, chat).running() as rig:
        await asyncio.sleep(HOUR)
        assert (chat.is_up, warnings(rig)) == (False, {})


@on_fake_clock
async def test_a_disturbed_start_keeps_its_caller_but_is_not_tried_for_ever(store):
    async with ServiceRig(store, chat := Mortal(on_demand=True, max_wait=1)).running() as rig:
        chat.disturbances = 4
        assert "a neighbour freed memory" in (await rig.request("chat")).detail
        await asyncio.sleep(MINUTE)
        chat.disturbances = 2
        assert await rig.request("chat") == pytest.approx(2 * 50 + 100, abs=1)


@pytest.mark.parametrize(
    ("action", "force", "step", "after_s"),
    [("stop", False, "release", MINUTE), ("restart", False, "release", MINUTE), ("stop", True, "kill", 0)],
)
@on_fake_clock
async def test_a_request_that_never_ends_delays_a_stop_for_a_bounded_time(store, action, force, step, after_s):
    async with ServiceRig(store, chat := Mortal(is_up=True, drain_timeout="1m")).running() as rig:
        controller = rig.controllers["chat"]
        with controller.service.activity.working(is_use=True):
            controller.command(action)
            controller.command(action, force=force)
            await asyncio.sleep(10 * MINUTE)
        assert (chat.times_of(step), chat.is_up) == ([pytest.approx(after_s, abs=1)], action == "restart")


@pytest.mark.parametrize("config", [{"on_demand": True}, {"lend": {"by": "stop"}}])
@on_fake_clock
async def test_a_sleep_is_called_off_rather_than_cut_a_request_that_never_ends(store, config):
    async with ServiceRig(store, chat := Mortal(is_up=True, drain_timeout="1m", **config)).running() as rig:
        controller = rig.controllers["chat"]
        with controller.service.activity.working(is_use=True):
            controller.command("sleep")
            await asyncio.sleep(2 * MINUTE)
            assert (chat.is_up, controller.service.phase) == (True, Phase.WATCHED)
            assert "raise drain_timeout" in controller.service.detail


@on_fake_clock
async def test_the_advised_share_allows_for_the_worst_overshoot_until_its_own_peak_is_known(store):
    async with ServiceRig(store, Mortal(95, is_up=True)).running() as rig:
        await asyncio.sleep(MINUTE)
        assert "utilization 0.65 or" in warnings(rig)["share_too_large"]
        record = rig.table.get("chat").record
        rig.table.learn("chat", replace(record, most_while_starting=record.most_held))
        assert "utilization 0.7 or" in warnings(rig)["share_too_large"]
