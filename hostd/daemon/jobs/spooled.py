"""Turning the records of encodes that ran with no daemon into finished jobs."""

import time

from hostd.core.claims import DEFAULT_PRIORITY, Claim, Rank
from hostd.core.jobs import Ending, Job, Outcome, Peak, Step, Work
from hostd.daemon.jobs.endings import ending_of
from hostd.daemon.jobs.table import JobBook
from hostd.jobs.encoding import output_name
from hostd.jobs.kind import tidy_name
from hostd.runner.folder import Launch, Result
from hostd.runner.spool import Spool


def take_in_spooled(spool: Spool, jobs: JobBook) -> None:
    for launch, result in spool.drain():
        job = _job(launch, result)
        ending = ending_of(job, result, None) or Ending(Outcome.LOST)
        job.advance(Step.END)  # before it is stored: if a crash left it queued, the next daemon would run it again
        job.outcome, job.exit_code, job.detail = ending.outcome, ending.exit_code, ending.detail
        job.finished_at = result.ended_at or time.time()
        jobs.add([job])


def _job(launch: Launch, result: Result) -> Job:
    started_at = next((each.started_at for each in result.attempts if each.started_at), time.time())
    return Job(
        id="",
        kind="render",
        name=tidy_name(output_name(launch.command[1:])) or "render",
        rank=Rank(DEFAULT_PRIORITY, started_at),
        work=Work(launch.command, Claim(), "it ran while the daemon was down", launch.cwd or "/", encode=launch.encode),
        is_attached=True,
        started_at=started_at,
        peak=Peak(result.largest_rss_bytes),
        attempts=result.attempts,
    )
