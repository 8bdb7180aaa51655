"""What the owner is told, and when."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

from hostd.config.services import ServiceConfig
from hostd.core.claims import HOST, Claim, Rank
from hostd.core.jobs import Ending, Job, Outcome, Work
from hostd.core.reasons import MemoryHeld, NeedsMemory
from hostd.core.services import Phase
from hostd.core.units import GIB
from hostd.daemon.faults import Faults
from hostd.daemon.notices.messages import Digest, Notice, Subject
from hostd.daemon.notices.outages import Outages
from hostd.daemon.notices.outbox import Outbox
from hostd.daemon.notices.receivers import NotSentError
from hostd.daemon.notices.troubles import Troubles
from hostd.servers.activity import Activity
from hostd.servers.health import Health
from hostd.servers.protocol import Observation
from hostd.servers.record import Record
from hostd.servers.service import Crash, Service
from tests.support.fake_clock import EPOCH, Clock, on_fake_clock, settle

CLOCK = Clock()
JOB = Job("1", "command", "train", Rank(5, 0), Work(["true"], Claim(), "given", "/"))


class Phone:
    name = key = "phone"

    def __init__(self, is_reachable=True):
        self.is_reachable, self.messages = is_reachable, []

    async def check(self):
        pass

    async def send(self, message):
        await asyncio.sleep(1)
        if not self.is_reachable:
            raise NotSentError("there is no route to its host")
        self.messages.append(message)


def notice(text, subject=Subject.JOB):
    return Notice(subject, EPOCH, text)


@on_fake_clock
async def test_a_night_of_failures_makes_few_messages_and_each_failure_is_counted_once(store):
    outbox = Outbox(phone := Phone(), store, Faults(CLOCK), CLOCK)
    running = asyncio.create_task(outbox.run())
    for _ in range(720):
        outbox.add(notice("it failed"))
        await asyncio.sleep(10)
    await asyncio.sleep(3600)
    assert len(phone.messages) < 16
    counts = [each.title.split(": ")[1].split()[0] for each in phone.messages]
    assert sum(1 if count == "a" else int(count) for count in counts) == 720

    outbox.add(notice("after a quiet hour"))
    await asyncio.sleep(5)
    assert phone.messages[-1].body.endswith("after a quiet hour")
    running.cancel()


@on_fake_clock
async def test_a_notice_waits_through_a_restart_for_the_network(store):
    Outbox(Phone(), store, Faults(CLOCK), CLOCK).add(notice("it froze", Subject.FREEZE))
    await settle()
    outbox = Outbox(phone := Phone(is_reachable=False), store, faults := Faults(CLOCK), CLOCK)
    running = asyncio.create_task(outbox.run())
    await asyncio.sleep(600)
    assert faults.warnings() == ["notifying phone failed: there is no route to its host"]
    phone.is_reachable = True
    await asyncio.sleep(3600)
    assert [each.body.endswith("it froze") for each in phone.messages] == [True]
    assert faults.warnings() == []
    running.cancel()


def test_a_flood_hides_nothing_graver_and_fits_a_phone():
    digest = Digest()
    for _ in range(1000):
        digest.add(notice("\x1b\n" + "語" * 5000))
    digest.add(notice("chat is down", Subject.SERVICE))
    title, body = digest.message("box", EPOCH)
    assert title == "hostd on box: a service is in trouble, 1000 jobs did not succeed"
    first, *shown, last = body.splitlines()
    assert first.endswith("chat is down")
    assert last.startswith(f"and {1000 - len(shown)} more")
    assert len(body.encode()) < 4096
    assert "\x1b" not in body


class Owner:
    def __init__(self, store, unfinished=(), booking=None):
        self._heard = []
        jobs = {job.id: job for job in unfinished}
        self.troubles = Troubles(self._hear, jobs, lambda _: booking, store)
        self._outages = Outages(self._hear, store, CLOCK)

    def _hear(self, _subject, text):
        self._heard.append(text)

    def heard(self):
        heard, self._heard = self._heard, []
        return heard

    async def sees(self, *, is_up=False, for_s=60, phase=Phase.WATCHED, on_demand=False, **fields):
        config = ServiceConfig(command=["serve"], on_demand=on_demand)
        for _ in range(for_s):
            health = Health(60).hearing(Observation(), CLOCK.monotonic()) if is_up else Health(60)
            service = Service("chat", "generic", health, Activity(CLOCK), config, record=Record(phase=phase), **fields)
            self._outages.review([service])
            await asyncio.sleep(1)
        return self.heard()


@on_fake_clock
async def test_only_endings_that_nobody_asked_for_are_told(store):
    owner = Owner(store)
    for outcome in (Outcome.SUCCEEDED, Outcome.CANCELLED, Outcome.STOPPED, Outcome.LOST):
        owner.troubles.note_job(JOB.ended(Ending(outcome, detail="why"), 0))
    for exit_code in (130, 2):
        owner.troubles.note_job(replace(JOB, is_attached=True).ended(Ending(Outcome.FAILED, exit_code), 0))
    told = ["was stopped: why", "was lost: why", "failed with exit code 2"]
    assert owner.heard() == [f"job 1 (train) {each}" for each in told]


@on_fake_clock
async def test_a_deadline_is_told_once_even_across_restarts_and_again_if_it_is_moved(store):
    def told(deadline_at, will_miss_deadline=True):
        booking = SimpleNamespace(will_miss_deadline=will_miss_deadline, end_at=EPOCH + 9000)
        owner = Owner(store, [replace(JOB, deadline_at=deadline_at)], booking)
        for key in ("1", "1", "start chat"):
            owner.troubles.note_outlook(key)
        return len(owner.heard())

    assert [told(EPOCH, will_miss_deadline=False), told(EPOCH), told(EPOCH), told(EPOCH + 60)] == [0, 1, 0, 1]


@on_fake_clock
async def test_a_service_is_missed_only_when_nobody_meant_it_to_be_down(store):
    owner = Owner(store)
    assert await owner.sees() == []  # it has never been up
    for meant in ({"for_s": 10}, {"phase": Phase.LENT}, {"phase": Phase.STOPPED}, {"on_demand": True}):
        assert await owner.sees(is_up=True) + await owner.sees(**meant) == []
    await owner.sees(is_up=True)
    assert await Owner(store).sees() == ["chat is down, and hostd did not stop it"]  # as after a reboot
    assert await Owner(store).sees() == []
    assert await Owner(store).sees(is_up=True) == ["chat is up again"]


@on_fake_clock
async def test_a_crash_is_told_and_so_is_the_first_failure_to_bring_it_back(store):
    owner = Owner(store)
    await owner.sees(is_up=True)
    crash = Crash(CLOCK.monotonic(), 1, "it exited with 1")
    assert await owner.sees(phase=Phase.BACKING_OFF, crash=crash) == ["chat crashed: it exited with 1"]
    failure = {"phase": Phase.BACKING_OFF, "crash": crash, "detail": "could not bring it up"}
    assert await owner.sees(failed_at=1, **failure) == ["chat: could not bring it up"]
    assert await owner.sees(phase=Phase.STARTING, crash=crash) + await owner.sees(failed_at=2, **failure) == []
    assert await owner.sees(is_up=True, crash=crash) == ["chat is up again"]
    assert await owner.sees(on_demand=True, crash=crash) == []  # it has left, long after that crash


@on_fake_clock
async def test_a_service_that_waits_to_come_back_is_told_of_only_if_the_wait_will_not_end(store):
    owner, shortage = Owner(store), (HOST, 70 * GIB, 50 * GIB, 20 * GIB)
    await owner.sees(is_up=True)
    assert await owner.sees(phase=Phase.RETURNING, reason=NeedsMemory(*shortage)) == []
    held = {"phase": Phase.RETURNING, "reason": MemoryHeld(*shortage, {}, 60 * GIB)}
    assert await owner.sees(for_s=10, **held) == []
    [told] = await owner.sees(**held)
    assert told.startswith("chat cannot be brought up: it needs 20.0 GiB more")
    assert await Owner(store).sees(**held) == []

    owner = Owner(store)
    assert await owner.sees(is_up=True) == ["chat is up again"]
    stalled = await owner.sees(phase=Phase.QUEUED, detail="waiting for its model")
    assert stalled == ["chat cannot be brought up: waiting for its model"]


def test_work_inside_a_job_that_is_interrupted_is_no_failure_but_its_own_timeout_is(store):
    owner, inner = Owner(store), replace(JOB, is_attached=True, parent_lease_id="outer")
    for job, count in ((inner, 0), (replace(inner, has_timed_out=True), 1), (replace(JOB, is_attached=True), 1)):
        owner.troubles.note_job(job.ended(Ending(Outcome.FAILED, 143), 0))
        assert len(owner.heard()) == count
