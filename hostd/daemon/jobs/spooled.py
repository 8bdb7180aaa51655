"""Taking in the encodes that ran with no daemon, as finished jobs."""

from contextlib import suppress

from hostd.core.clock import Clock
from hostd.core.jobs import Ending, Outcome
from hostd.daemon.jobs.endings import ending_of
from hostd.daemon.jobs.table import JobTable
from hostd.errors import HostdError
from hostd.jobs.render import spooled_job
from hostd.runner.spool import Spool


def take_in_spooled(spool: Spool, jobs: JobTable, clock: Clock) -> None:
    with suppress(HostdError):  # they stay in the spool until the store can take them
        for launch, result in spool.drain():
            job = spooled_job(launch, result, clock.time())
            ending = ending_of(job, result, None) or Ending(Outcome.LOST)
            # It ends before it is stored: if a crash left it queued, the next daemon would run it again.
            jobs.add([job.ended(ending, result.ended_at or clock.time())])
