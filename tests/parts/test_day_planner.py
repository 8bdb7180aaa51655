import asyncio
import time

from hostd.daemon.admission.day_planner import DayPlanner
from hostd.daemon.events import Events
from tests.support.timed_world import TimedWorld


class StallingClock:
    """Ten minutes pass between any two looks at it, as on a box that is frozen or suspended."""

    time = staticmethod(time.time)
    now = 0

    def monotonic(self):
        self.now += 600
        return self.now


def test_a_stall_during_one_plan_does_not_delay_the_next():
    async def plan_twice():
        world, is_planned = TimedWorld(), asyncio.Event()
        planner = DayPlanner(Events(), is_planned.set, StallingClock())
        running = asyncio.create_task(planner.run())
        for name in ("first", "second"):
            is_planned.clear()
            world.submit(name, 60, 30)
            planner.review(world.snapshot())
            await asyncio.wait_for(is_planned.wait(), 30)
        running.cancel()
        return planner.day

    assert list(asyncio.run(plan_twice()).waiting) == ["first", "second"]


def test_a_late_job_is_announced_again_once_it_runs():
    """It may have started during the search for the first plan, in which its booking then cannot be found."""

    async def plan_before_and_after_its_start():
        world, events, is_planned, heard = TimedWorld(), Events(), asyncio.Event(), []
        events.outlook.subscribe(heard.append)
        planner = DayPlanner(events, is_planned.set, StallingClock())
        running = asyncio.create_task(planner.run())
        world.submit("film", 60, 30, due=10)
        for started in (["film"], [], []):
            is_planned.clear()
            planner.review(world.snapshot())
            assert world.tick() == started
            await asyncio.wait_for(is_planned.wait(), 30)
        running.cancel()
        return heard

    assert asyncio.run(plan_before_and_after_its_start()) == ["film", "film"]
