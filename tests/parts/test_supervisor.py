import asyncio
from contextlib import asynccontextmanager
from dataclasses import fields, replace
from unittest.mock import Mock

import pytest

from hostd._paths import StateDir
from hostd.config import Config
from hostd.core.claims import Claim, Grant, Rank
from hostd.core.jobs import Job, Work
from hostd.core.leases import ProcessId
from hostd.core.units import GIB
from hostd.daemon.events import Events
from hostd.daemon.jobs.loads import JobLoads
from hostd.daemon.jobs.supervisor import Supervisor
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.leases.table import LeaseTable
from hostd.errors import HostdError
from hostd.jobs.kind import Context
from hostd.machine.procfs import boot_id
from hostd.planner.waiter import Waiter
from hostd.runner.folder import Result
from tests.support.fake_clock import Clock, on_fake_clock, settle
from tests.support.world import World


class FakeWrappers:
    """Each job's wrapper is a line in `journal`, and ends when the test says."""

    def __init__(self):
        self.journal, self.ends = [], {}

    def spawn(self, folder, module):
        wrapper = ProcessId(boot_id(), len(self.ends), 0)
        self.ends[wrapper] = asyncio.Event()
        return Mock(id=wrapper, go=lambda: self.journal.append("go"), call_off=lambda: self.journal.append("call off"))

    def prepare_next(self):
        pass

    async def exited(self, wrapper):
        await self.ends[wrapper].wait()

    def is_alive(self, wrapper):
        return not self.ends[wrapper].is_set()

    def cancel(self, wrapper):
        self.journal.append("cancel")

    def kill_descendants(self, wrapper):
        self.journal.append("kill")


class Rig:
    def __init__(self, folder, store, wrappers, tasks):
        state, events, self.wrappers = StateDir(folder), Events(), wrappers
        self.leases = LeaseTable(store, events, Clock())
        self.jobs = JobTable(state, store, self.leases, events, Clock())
        loads = JobLoads(None, self.jobs, self.leases, None, wrappers)
        box = {"config": Config(), "ledger": World(total_gib=100, floor=10, others=5).ledger}
        context = Context(**dict.fromkeys(each.name for each in fields(Context)) | box)
        self.supervisor = Supervisor(state, self.jobs, self.leases, loads, wrappers, tasks, lambda: context)

    @property
    def job(self):
        return self.jobs.get("1")

    def queue(self, claim=Claim(1), **terms):  # noqa: B008 (it is frozen)
        work = Work(["x"], claim, "", "/", {"KEY": "secret"}, can_resume=True)
        self.jobs.add([Job("", "command", "x", Rank(5, 0), work, **terms)])

    def start(self):
        lease = self.leases.draft("x", Waiter("1", "x", Claim(1), Rank(5, 0)), Grant(Claim(1).on(None)))
        self.supervisor.start(self.job, replace(lease, job_id="1"))

    async def end(self, result):
        if result:
            self.jobs.folder("1").write_result(self.job.wrapper, result)
        self.wrappers.ends[self.job.wrapper].set()
        await settle()


@pytest.fixture
def daemon(tmp_path, store):
    """Each use is one life of a daemon. The wrappers outlive it."""
    wrappers = FakeWrappers()

    @asynccontextmanager
    async def live():
        async with asyncio.TaskGroup() as tasks:
            yield Rig(tmp_path, store, wrappers, tasks)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    return live


@pytest.mark.parametrize(
    ("result", "outcome"), [(Result(0), "succeeded"), (Result(3), "failed"), (None, "lost")], ids=str
)
@on_fake_clock
async def test_a_job_ends_as_its_wrapper_reports_and_gives_up_its_lease_and_its_secrets(daemon, result, outcome):
    async with daemon() as rig:
        rig.queue()
        rig.start()
        await asyncio.sleep(7200)
        assert (rig.job.state, list(rig.leases.open)) == ("running", [rig.job.lease_id])
        await rig.end(result)
        assert (rig.job.outcome, round(rig.job.finished_at - rig.job.started_at)) == (outcome, 7200)
        assert (rig.leases.open, rig.job.work.environment) == ({}, None)


@on_fake_clock
async def test_a_start_that_cannot_be_recorded_runs_nothing(daemon, store):
    async with daemon() as rig:
        rig.queue()
        store.execute("PRAGMA query_only = ON")
        with pytest.raises(HostdError):
            rig.start()
        assert (rig.wrappers.journal, rig.job.state, rig.leases.open) == (["call off"], "queued", {})


@on_fake_clock
async def test_a_cancelled_job_keeps_its_lease_until_it_has_really_ended(daemon):
    async with daemon() as rig:
        rig.queue()
        rig.start()
        rig.supervisor.cancel("1")
        await asyncio.sleep(600)
        assert (rig.wrappers.journal, len(rig.leases.open)) == (["go", "cancel"], 1)
        await rig.end(Result(143, was_cancelled=True))
        assert (rig.job.outcome, rig.leases.open) == ("cancelled", {})


@on_fake_clock
async def test_a_job_that_the_guard_kills_says_why(daemon):
    async with daemon() as rig:
        rig.queue()
        rig.start()
        _, kill = rig.supervisor.killers()["1"]
        rig.supervisor.note_killed("1", "it ran away", 5)
        await kill()
        await rig.end(Result(137))
        assert (rig.wrappers.journal, rig.job.outcome, rig.job.detail) == (
            ["go", "cancel", "kill"],
            "stopped",
            "it ran away",
        )


@pytest.mark.parametrize(("is_cancelled", "state"), [(False, "queued"), (True, "finished")])
@on_fake_clock
async def test_lasting_work_that_stops_is_queued_again_after_a_pause(daemon, is_cancelled, state):
    async with daemon() as rig:
        rig.queue(Claim(1, is_lasting=True))
        rig.start()
        await rig.end(Result(1))
        assert rig.job.state == "running"
        if is_cancelled:
            rig.supervisor.cancel("1")
        await asyncio.sleep(1)
        assert (rig.job.state, rig.leases.open) == (state, {})


@on_fake_clock
async def test_the_next_daemon_follows_a_running_job_and_does_not_start_it_again(daemon):
    async with daemon() as rig:
        rig.queue()
        rig.start()
    async with daemon() as rig:
        rig.supervisor.recover()
        await rig.end(Result(0))
        assert (rig.job.outcome, rig.wrappers.journal) == ("succeeded", ["go"])


@pytest.mark.parametrize(("peak_gib", "claim_gib"), [(80, 80), (88, 70)])
@on_fake_clock
async def test_an_interrupted_job_claims_its_peak_unless_it_could_then_never_resume(daemon, peak_gib, claim_gib):
    async with daemon() as rig:
        rig.queue(Claim(70 * GIB), is_preemptible=True)
        rig.start()
        rig.supervisor.interrupt("1", "for chat")
        await rig.end(Result(0, was_cancelled=True, largest_rss_bytes=peak_gib * GIB))
        assert (rig.job.state, rig.job.work.claim.memory_bytes) == ("queued", claim_gib * GIB)


@on_fake_clock
async def test_the_attempts_of_a_command_count_together_toward_its_timeout(daemon):
    async with daemon() as rig:
        rig.queue(is_preemptible=True, timeout_s=3600)
        rig.start()
        await asyncio.sleep(3000)
        rig.supervisor.interrupt("1", "for chat")
        await rig.end(Result(0, was_cancelled=True))
        rig.start()
        for is_stopped in (False, True):
            await asyncio.sleep(400)
            rig.supervisor.stop_overdue()
            assert rig.job.is_cancelling == is_stopped
        await rig.end(Result(0, was_cancelled=True))
        assert rig.job.outcome == "failed"


@on_fake_clock
async def test_the_time_since_a_shutdown_stopped_a_job_does_not_use_up_its_timeout(daemon):
    async with daemon() as rig:
        rig.queue(is_preemptible=True, timeout_s=3600)
        rig.start()
    await rig.end(Result(0, was_cancelled=True, ended_at=rig.job.started_at + 60))
    await asyncio.sleep(7200)
    async with daemon() as rig:
        rig.supervisor.recover()
        rig.supervisor.stop_overdue()
        await settle()
        assert (rig.job.state, rig.job.attempt_timeout_s) == ("queued", pytest.approx(3540))
