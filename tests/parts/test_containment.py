import asyncio

from hostd.daemon.faults import Faults, Tasks
from tests.support.fake_clock import Clock, on_fake_clock, settle


@on_fake_clock
async def test_a_duty_is_started_again_ever_less_often_and_shown_until_it_recovers(caplog):
    faults, starts = Faults(Clock()), []

    async def duty():
        starts.append(Clock().monotonic())
        async with asyncio.TaskGroup() as own:
            own.create_task(fail() if starts[-1] < 100 else asyncio.sleep(9999))

    async def fail():
        raise KeyError("a secret")

    running = asyncio.create_task(faults.keep_running("the duty", duty))
    for _ in range(100):
        await asyncio.sleep(1)
        assert faults.warnings() == ["the duty failed: hostd hit a bug (KeyError); its log has the details"]
    await asyncio.sleep(60)
    assert [round(each) for each in starts[-5:]] == [13, 26, 51, 81, 111]
    assert (faults.warnings(), len(caplog.records), running.cancel()) == ([], 1, True)


@on_fake_clock
async def test_an_error_in_clean_up_does_not_undo_a_cancellation():
    async def duty():
        try:
            await asyncio.sleep(9999)
        finally:
            raise KeyError

    faults = Faults(Clock())
    async with Tasks(faults) as tasks:
        running = tasks.create_task(faults.keep_running("the duty", duty))
        await settle()
        running.cancel()
    assert (running.cancelled(), Clock().monotonic() < 1) == (True, True)
