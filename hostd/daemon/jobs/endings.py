"""What became of a job, from its wrapper's result and its container's."""

import signal
from collections.abc import Sequence
from dataclasses import replace

from hostd.core.jobs import Ending, Job, Outcome, State
from hostd.core.units import format_duration
from hostd.daemon.jobs.containers import ContainerEnd
from hostd.machine import procfs
from hostd.runner.folder import Result
from hostd.runner.orphans import Orphan, kill_orphans

_RESTARTED = Ending(Outcome.LOST, detail="the box restarted before it finished")
_MANAGER_ENDED = Ending(Outcome.LOST, detail="systemd shut down before it finished, as at a logout with no lingering")
_MOST_ORPHANS_NAMED = 10
# Of `docker run`, if Docker goes down before hostd can stop the job: it saved, Docker hung up, SIGKILL, or SIGTERM.
_CODES_AT_SHUTDOWN = (0, 125, 137, 143)


def ending_of(job: Job, result: Result | None, container: ContainerEnd | None) -> Ending | None:
    """Return how the job ended, or None if it should be started anew: it never ran, or it is a stream.

    If its wrapper was killed, this first kills what that had started, which would otherwise run on with no lease.
    """
    ending = _ending(job, result, container)
    if ending and ending.outcome is Outcome.CANCELLED:
        ending = cancellation_of(job, ending)
    if result or job.wrapper is None or job.state is State.QUEUED:
        return ending
    fates = _fates(kill_orphans(job.wrapper))
    return ending and replace(ending, detail="; ".join(filter(None, [ending.detail, *fates])) or None)


def cancellation_of(job: Job, ending: Ending) -> Ending:
    """A job that runs out of time is stopped as a cancelled one is, but nobody asked for that, so it has failed."""
    if not (job.has_timed_out and job.timeout_s):
        return ending
    return Ending(Outcome.FAILED, ending.exit_code, f"it reached its timeout of {format_duration(job.timeout_s)}")


def interruption_of(job: Job, result: Result | None, container: ContainerEnd | None) -> str | None:
    """Return why a preemptible job was cut short, if it was. Its exit code then says nothing of its work."""
    if not job.is_preemptible or job.is_cancelling:
        return None
    # It may have ended by itself just before the signal came. Only its wrapper can tell, and not for a container.
    if job.stopping and (result is None or result.was_cancelled or container):
        return job.stopping.why
    was_signalled_at_shutdown = result is not None and result.was_signalled and _was_before_this_boot(job)
    ending = _RESTARTED if was_signalled_at_shutdown else _ending(job, result, container)
    return ending.detail if ending and ending in (_RESTARTED, _MANAGER_ENDED) else None


def _fates(orphans: Sequence[Orphan]) -> list[str]:
    groups = {
        "hostd killed what it left running": [each for each in orphans if each.was_killed],
        "hostd cannot kill these, which run on with no lease": [each for each in orphans if not each.was_killed],
    }
    return [f"{fate}: {_named(group)}" for fate, group in groups.items() if group]


def _named(orphans: Sequence[Orphan]) -> str:
    named, rest = orphans[:_MOST_ORPHANS_NAMED], orphans[_MOST_ORPHANS_NAMED:]
    return ", ".join(f"{each.name} (PID {each.pid})" for each in named) + (f" and {len(rest)} more" if rest else "")


def _ending(job: Job, result: Result | None, container: ContainerEnd | None) -> Ending | None:
    if job.stopped_because and not (result and result.exit_code == 0 and not (result.was_cancelled or container)):
        again = f"; 'hostd retry {job.id}' queues it again, with room for that" if job.request else ""
        return Ending(Outcome.STOPPED, result.exit_code if result else None, job.stopped_because + again)
    if job.work.claim.is_lasting and not job.is_cancelling and not (result and result.error):
        return None
    if result is None:
        return _without_result(job)
    if cut_short := _by_shutdown(job, result, container):
        return cut_short
    if result.was_cancelled or (job.is_cancelling and (container or result.exit_code != 0)):
        return Ending(Outcome.CANCELLED, container.exit_code if container else result.exit_code)
    if result.exit_code is None:
        return None
    if result.exit_code:
        cause = (
            result.signal_number
            and f"ended by signal {result.signal_number} ({signal.strsignal(result.signal_number)})"
        )
        return Ending(Outcome.FAILED, result.exit_code, result.error or cause or None)
    if container is None:
        left = "it left processes running in the background, and they hold no lease"
        return Ending(Outcome.SUCCEEDED, 0, left if result.left_processes else None)
    if container.exit_code is None:
        return Ending(Outcome.LOST, detail="its container is gone, and Docker cannot say how it ended")
    return Ending(Outcome.FAILED if container.exit_code else Outcome.SUCCEEDED, container.exit_code)


def _by_shutdown(job: Job, result: Result, container: ContainerEnd | None) -> Ending | None:
    """A job that checkpoints on SIGTERM may exit with 0, and has not finished for all that."""
    was_stopped = result.was_cancelled and not job.is_cancelling
    if not _was_before_this_boot(job):
        return _MANAGER_ENDED if was_stopped and not job.is_attached else None
    left_container = container is not None and result.exit_code in _CODES_AT_SHUTDOWN and not job.is_cancelling
    return _RESTARTED if was_stopped or left_container or (result.was_signalled and result.exit_code) else None


def _was_before_this_boot(job: Job) -> bool:
    return job.wrapper is not None and job.wrapper.boot_id != procfs.boot_id()


def _without_result(job: Job) -> Ending:
    if job.is_cancelling:
        return Ending(Outcome.CANCELLED)
    if _was_before_this_boot(job):
        return _RESTARTED
    if job.state is State.QUEUED:
        return Ending(Outcome.CANCELLED, detail="its caller left while it waited")
    return Ending(Outcome.LOST, detail="its wrapper was killed before it could record a result")
