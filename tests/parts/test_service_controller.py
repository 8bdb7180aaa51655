import asyncio
from itertools import pairwise

import pytest

from hostd.core.services import GOALS, IN_QUEUE, SETTLED, TRANSITIONS, Event, Phase
from hostd.errors import ConflictError
from hostd.planner.lenders import LenderState
from tests.support.fake_clock import on_fake_clock, settle
from tests.support.service_rig import READING_S, FakeServer, ServiceRig
from tests.support.world import host

MINUTE, HOUR = 60, 3600


def lender(**terms):
    return FakeServer("chat", 70, lend={"by": "stop", "after_idle": "5m"}, **terms)


async def lent(rig):
    rig.controllers["chat"].send(Event.LEND)
    await asyncio.sleep(MINUTE)
    assert rig.table.get("chat").phase is Phase.LENT
    return rig.controllers["chat"]


def test_every_phase_can_be_reached_and_every_step_has_a_way_on():
    reached = [Phase.WATCHED]
    for phase in reached:
        reached += set(TRANSITIONS[phase].values()) - set(reached)
    assert set(reached) == set(Phase)
    for phase in set(Phase) - SETTLED:
        assert ({Event.ADMITTED} if phase in IN_QUEUE else {Event.DONE, Event.LEAVE}) & TRANSITIONS[phase].keys()
        assert {Event.FAILED, Event.GAVE_UP} & TRANSITIONS[phase].keys()
        assert phase in GOALS


@on_fake_clock
async def test_a_request_brings_a_lent_service_back_once_there_is_room(store):
    async with ServiceRig(store, chat := lender()).running() as rig:
        controller = await lent(rig)
        rig.world.ask("job", 60)
        request = rig.call("chat")
        await asyncio.sleep(HOUR)
        assert (controller.service.reason.code, chat.times_of("start")) == ("needs_memory", [])
        assert [each.state for each in rig.snapshot().lenders] == [LenderState.WANTED]
        rig.world.end("job")
        await asyncio.sleep(MINUTE)
        assert rig.world.grantable < 30  # its room is kept while it starts
        assert ((await request).phase, controller.service.record.rest) == (Phase.WATCHED, None)


@pytest.mark.parametrize("start_s", range(1, 8))  # so that the start ends at each point of a round
@on_fake_clock
async def test_no_job_gets_a_servers_memory_on_a_reading_from_before_its_start_ended(store, start_s):
    async with ServiceRig(store, FakeServer("chat", 70, start_s, is_up=False)).running() as rig:
        rig.reading_s = 2.5
        request, job = rig.call("chat"), rig.submit("job", 60, HOUR)
        await request
        await asyncio.sleep(MINUTE)
        assert (rig.world.leases, job.done()) == ({}, False)
        job.cancel()


@on_fake_clock
async def test_a_service_that_is_put_to_sleep_as_soon_as_it_is_up_is_owed_its_whole_size(store):
    async with ServiceRig(store, lender(is_up=False)).running() as rig:
        rig.reading_s = 2.5
        await rig.call("chat")
        rig.controllers["chat"].command("sleep")
        await asyncio.sleep(MINUTE)
        assert rig.table.get("chat").record.rest.held == host(70)


@on_fake_clock
async def test_a_service_on_demand_that_is_put_to_sleep_as_soon_as_it_is_up_has_been_measured(store):
    async with ServiceRig(store, FakeServer("chat", 70, is_up=False, on_demand=True)).running() as rig:
        rig.reading_s = 2.5
        await rig.call("chat")
        rig.controllers["chat"].command("sleep")
        await asyncio.sleep(MINUTE)
        assert rig.table.get("chat").record.most_held == host(70)


@on_fake_clock
async def test_a_request_calls_off_a_loan_that_has_not_begun(store):
    async with ServiceRig(store, chat := lender()).running() as rig:
        rig.controllers["chat"].send(Event.LEND)
        await asyncio.sleep(0.5)
        await rig.call("chat")
        await asyncio.sleep(HOUR)
        assert ([step for step, _ in chat.journal], rig.table.get("chat").record.swaps) == (["check"], [])


@on_fake_clock
async def test_a_loan_goes_on_once_its_callers_have_been_gone_for_after_idle(store):
    async with ServiceRig(store, lender()).running() as rig:
        controller = await lent(rig)
        rig.world.others = 60
        request = rig.call("chat")
        await asyncio.sleep(HOUR)
        request.cancel()
        await asyncio.sleep(4 * MINUTE)
        assert controller.service.phase is Phase.RECALLED
        await asyncio.sleep(2 * MINUTE)
        assert (controller.service.phase, len(rig.queue)) == (Phase.LENT, 0)


@on_fake_clock
async def test_the_owners_wake_outlasts_the_callers(store):
    async with ServiceRig(store, lender()).running() as rig:
        controller = rig.controllers["chat"]
        controller.command("sleep")
        await asyncio.sleep(MINUTE)
        rig.world.others = 60
        for owner_wakes, phase in ((False, Phase.ASLEEP), (True, Phase.QUEUED)):
            request = rig.call("chat")
            await asyncio.sleep(MINUTE)
            if owner_wakes:
                controller.command("wake")
            request.cancel()
            await settle()
            assert controller.service.phase is phase


@pytest.mark.parametrize("failing", ["start", "model"])
@on_fake_clock
async def test_no_memory_is_kept_for_a_lent_service_that_cannot_come_back(store, failing):
    async with ServiceRig(store, chat := lender()).running() as rig:
        controller = await lent(rig)
        chat.failing.add(failing)
        controller.send(Event.START)
        await asyncio.sleep(10 * MINUTE)
        assert (rig.snapshot().lenders, rig.world.grantable, controller.service.goal) == ([], 90, "up")
        chat.failing.clear()
        await asyncio.sleep(HOUR)
        assert (controller.service.phase, controller.service.detail) == (Phase.WATCHED, None)


@on_fake_clock
async def test_a_failing_restore_is_tried_at_ever_longer_gaps_up_to_an_hour(store):
    async with ServiceRig(store, chat := lender()).running() as rig:
        chat.failing.add("start")
        (await lent(rig)).send(Event.START)
        await asyncio.sleep(3 * HOUR)
        gaps_s = [round(later - earlier) - 1 for earlier, later in pairwise(chat.times_of("start"))]
        assert gaps_s == [2, 8, 32, 128, 512, 2048, 3600, 3600]


@on_fake_clock
async def test_a_failed_start_of_what_hostd_never_released_is_not_tried_again(store):
    async with ServiceRig(store, chat := lender(is_up=False)).running() as rig:
        chat.failing.add("start")
        rig.controllers["chat"].command("start")
        await asyncio.sleep(HOUR)
        assert len(chat.times_of("start")) == 1
        assert rig.table.get("chat").detail == "could not bring it up: its start failed"


@on_fake_clock
async def test_a_failed_release_is_undone_and_the_planner_is_told_why(store):
    async with ServiceRig(store, chat := lender()).running() as rig:
        chat.failing.add("release")
        rig.controllers["chat"].send(Event.LEND)
        await asyncio.sleep(MINUTE)
        assert rig.table.get("chat").phase is Phase.WATCHED
        assert [each.failure for each in rig.snapshot().lenders] == ["could not lend it: its release failed"]


@on_fake_clock
async def test_a_stop_waits_for_a_running_request_and_no_request_undoes_it(store):
    async with ServiceRig(store, chat := lender()).running() as rig:
        controller = rig.controllers["chat"]
        with controller.service.activity.working(is_use=True):
            controller.command("stop")
            await asyncio.sleep(MINUTE)
            assert (chat.is_up, controller.service.detail) == (True, "waiting for its running requests to end")
        request = rig.call("chat")
        await asyncio.sleep(HOUR)
        assert (chat.is_up, controller.service.phase) == (False, Phase.STOPPED)
        with pytest.raises(ConflictError, match="is down"):
            controller.command("sleep")
        request.cancel()


@on_fake_clock
async def test_services_start_one_at_a_time(store):
    servers = [FakeServer(name, 10, is_up=False) for name in ("first", "second")]
    async with ServiceRig(store, *servers).running() as rig:
        for controller in rig.controllers.values():
            controller.command("start")
        await asyncio.sleep(MINUTE)
        assert rig.table.get("second").reason.code == "service_starting"
        await asyncio.sleep(HOUR)
        assert [round(each.times_of("start")[0]) for each in servers] == [0, 600]


@pytest.mark.parametrize("dies_after_s", [0.5, 3, 30, 90, 400])
@on_fake_clock
async def test_the_next_daemon_carries_on_wherever_the_last_one_died(store, dies_after_s):
    async def lend_and_restore(controller):
        controller.send(Event.LEND)
        await asyncio.sleep(MINUTE)
        controller.send(Event.START)

    chat = lender()
    async with ServiceRig(store, chat).running() as rig:
        loan = asyncio.create_task(lend_and_restore(rig.controllers["chat"]))
        await asyncio.sleep(dies_after_s)
        loan.cancel()
    async with ServiceRig(store, chat).running() as rig:
        await asyncio.sleep(HOUR)
        was_due_back = dies_after_s > MINUTE
        assert (rig.table.get("chat").phase, chat.is_up) == (
            Phase.WATCHED if was_due_back else Phase.LENT,
            was_due_back,
        )


@pytest.mark.parametrize("turns_late", range(3))
@on_fake_clock
async def test_a_grant_that_crosses_a_stop_keeps_no_memory(store, turns_late):
    async with ServiceRig(store, lender(is_up=False)).running() as rig:
        rig.world.others = 60
        rig.controllers["chat"].command("start")
        await asyncio.sleep(MINUTE + 1)
        rig.world.others = 0
        rig.queue.wake()
        await asyncio.sleep(READING_S - 1e-10)
        for _ in range(turns_late):
            await asyncio.sleep(0)
        rig.controllers["chat"].command("stop")
        await asyncio.sleep(HOUR)
        assert (rig.table.get("chat").phase, rig.ledger().promised.total()) == (Phase.STOPPED, 0)


@on_fake_clock
async def test_a_sleep_waits_for_a_running_request_whichever_commands_came_before(store):
    async with ServiceRig(store, chat := lender()).running() as rig:
        controller = rig.controllers["chat"]
        with controller.service.activity.working(is_use=True):
            for action in ("stop", "start", "sleep"):
                controller.command(action)
            await asyncio.sleep(9 * MINUTE)
            assert chat.is_up
        await asyncio.sleep(MINUTE)
        assert (chat.is_up, controller.service.phase) == (False, Phase.ASLEEP)


@on_fake_clock
async def test_an_unload_that_fails_is_not_tried_again_at_once(store):
    async with ServiceRig(store, chat := lender()).running() as rig:
        chat.failing.add("release")
        for _ in range(9):
            rig.controllers["chat"].send(Event.UNLOAD)
            await asyncio.sleep(1)
        assert len(chat.times_of("release")) == 1
