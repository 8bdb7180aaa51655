import asyncio
from itertools import pairwise

import pytest

from hostd.core.claims import Claim, Rank
from hostd.core.units import GIB
from hostd.daemon.admission.queue import Queue
from hostd.daemon.admission.wait_reasons import WaitReasons
from hostd.daemon.events import Events
from hostd.errors import NeverFitsError, NotAdmittedError
from hostd.planner.admit.plan import plan
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Start, Waiter
from tests.support.fake_clock import Clock, on_fake_clock, settle
from tests.support.world import World, host


class Rig:
    """A queue on a box with 90 GiB to grant. It is also the claimant of the jobs."""

    def __init__(self):
        self.world, self.events, self.is_paused = World(), Events(), False
        self.queue = Queue(self.events)
        self.started, self.news = [], []
        self.events.outlook.subscribe(self.news.append)

    def snapshot(self):
        now = Clock().time()
        return Snapshot(self.world.ledger, self.queue.line(None, now), now, is_paused=self.is_paused)

    def round(self, during_the_reading=lambda: None):
        with self.queue.round():
            during_the_reading()
            self.queue.carry_out(plan(self.snapshot()))

    def job(self, key, gib, priority=5):
        self.queue.put(Waiter(key, key, Claim(gib * GIB), Rank(priority, Clock().time()), is_job=True), self)

    async def lease(self, gib, wait_s):
        waiter = Waiter("lease", "lease", Claim(gib * GIB), Rank(5, Clock().time()))
        asking = asyncio.create_task(self.queue.turn(waiter, lambda _: self.started.append("lease"), wait_s))
        await settle()
        return asking

    def admit(self, waiter, grant):
        self.started.append(waiter.key)
        self.queue.remove(waiter.key)


@on_fake_clock
async def test_an_answer_is_due_to_a_caller_that_has_had_none_or_can_wait_no_longer():
    rig = Rig()
    rig.world.ask("running", 80)
    rig.job("submitted", 50)
    assert not rig.queue.is_answer_due
    asking = await rig.lease(50, wait_s=60)
    assert rig.queue.is_answer_due
    rig.round()
    assert not rig.queue.is_answer_due
    await asyncio.sleep(61)
    assert rig.queue.is_answer_due
    asking.cancel()


@on_fake_clock
async def test_no_answer_is_due_to_a_start_or_to_an_encode_that_waits_for_its_time():
    rig, rank, tomorrow = Rig(), Rank(5, Clock().time()), Clock().time() + 86400
    rig.queue.put(Waiter("encode", "encode", Claim(GIB), rank, False, is_job=True, earliest_at=tomorrow), rig)
    rig.round()
    rig.queue.put(Waiter("start", "chat", Claim(), rank, growth=Start("chat", host(10))), rig)
    assert (rig.queue.is_answer_due, len(rig.queue)) == (False, 2)


@on_fake_clock
async def test_a_waiter_is_not_decided_on_a_reading_that_began_before_it_came():
    rig = Rig()
    rig.round(during_the_reading=lambda: rig.job("late", 1))
    assert rig.started == []
    rig.round()
    assert (rig.started, len(rig.queue)) == (["late"], 0)


@on_fake_clock
async def test_a_waiter_that_changes_during_a_reading_stays_ahead():
    rig = Rig()
    rig.world.others = 100
    rig.job("first", 60, priority=9)
    rig.job("second", 60)
    rig.round()
    rig.world.others = 0
    rig.round(during_the_reading=lambda: rig.job("first", 61, priority=9))
    assert rig.started == ["first"]


@on_fake_clock
async def test_a_caller_is_refused_with_the_reason_only_once_its_wait_is_over():
    rig = Rig()
    rig.world.others = 80
    asking = await rig.lease(30, wait_s=600)
    await asyncio.sleep(599)
    rig.round()
    await asyncio.sleep(2)
    assert not asking.done()  # it gets one more reading
    rig.round()
    with pytest.raises(NotAdmittedError) as refusal:
        await asking
    assert (refusal.value.reason["short_bytes"], len(rig.queue)) == (20 * GIB, 0)


@on_fake_clock
async def test_what_can_never_fit_is_refused_to_a_caller_and_kept_for_a_submitted_job():
    rig = Rig()
    rig.job("job", 91)
    asking = await rig.lease(91, wait_s=600)
    rig.round()
    with pytest.raises(NeverFitsError):
        await asking
    assert rig.queue.reason("job").code == "too_large"


@on_fake_clock
async def test_a_caller_that_hangs_up_leaves_nothing_behind():
    rig = Rig()
    (await rig.lease(1, wait_s=600)).cancel()
    await settle()
    rig.round()
    assert (rig.started, len(rig.queue)) == ([], 0)


@on_fake_clock
async def test_a_job_that_has_waited_a_day_goes_ahead_of_higher_priorities():
    rig = Rig()
    rig.world.others = 100
    rig.job("old", 60, priority=1)
    rig.round()
    await asyncio.sleep(86400 - 60)
    rig.job("urgent", 60, priority=10)
    rig.round()
    await asyncio.sleep(61)
    rig.world.others = 0
    rig.round()
    assert rig.started == ["old"]


@on_fake_clock
async def test_a_reason_is_published_again_only_when_it_is_news():
    rig = Rig()
    rig.job("job", 60)
    for others_gib, is_news in ((70, True), (71, False), (75, False), (81, True), (80, False)):
        rig.world.others, rig.news[:] = others_gib, []
        rig.round()
        assert rig.news == ["job"] * is_news
    rig.is_paused = True
    rig.round()
    assert rig.queue.reason("job").code == "paused"


@on_fake_clock
async def test_every_job_of_a_long_queue_gets_its_reason_a_few_at_a_time():
    rig = Rig()
    rig.is_paused = True
    publishing = asyncio.create_task(WaitReasons(rig.queue, rig.snapshot, rig.events).keep_publishing())
    for number in range(500):
        rig.job(str(number), 1)
    counts = [0]
    for _ in range(10):
        rig.round()
        await asyncio.sleep(0.5)
        counts.append(len(rig.news))
    assert max(later - earlier for earlier, later in pairwise(counts)) <= 51
    assert sorted(map(int, rig.news)) == list(range(500))
    publishing.cancel()


@on_fake_clock
async def test_a_reply_does_not_wait_long_for_a_round_that_is_stuck():
    await Rig().queue.until_decided()
    assert 0 < Clock().monotonic() < 0.2


@on_fake_clock
async def test_a_patient_caller_waits_for_a_slow_round_and_no_longer():
    rig = Rig()
    asyncio.get_running_loop().call_later(2, rig.round)
    await rig.queue.until_decided(patience_s=30)
    assert Clock().monotonic() == pytest.approx(2, abs=0.1)
