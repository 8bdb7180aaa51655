"""Taking in the encodes that ran with no daemon, as finished jobs."""

from hostd.core.clock import Clock
from hostd.core.jobs import Ending, Outcome
from hostd.daemon.faults import Faults
from hostd.daemon.jobs.endings import ending_of
from hostd.daemon.jobs.table import JobTable
from hostd.errors import HostdError
from hostd.jobs.render import spooled_job
from hostd.runner.spool import Spool


def take_in_spooled(spool: Spool, jobs: JobTable, clock: Clock, faults: Faults | None = None) -> None:
    for launch, result in spool.drain():
        with (faults or Faults()).contain("taking in an encode that ran with no daemon"):  # that record is dropped
            job = spooled_job(launch, result, clock.time())
            ending = ending_of(job, result, None) or Ending(Outcome.LOST)
            # It ends before it is stored: if a crash left it queued, the next daemon would run it again.
            try:
                jobs.add([job.ended(ending, result.ended_at or clock.time())])
            except HostdError:
                return  # it stays in the spool until the store can take it
