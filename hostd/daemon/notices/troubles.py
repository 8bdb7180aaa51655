"""Which events of jobs, the guard and the black box the owner should hear of, and in what words."""

import signal
import time
from collections.abc import Callable, Mapping

from hostd import replies
from hostd.core.jobs import Job, Outcome, State
from hostd.daemon.black_box.freezes import what_happened, who_held
from hostd.daemon.jobs.summaries import detail_of
from hostd.daemon.notices.messages import Subject, Tell
from hostd.planner.day_plan import Booking
from hostd.store.database import Store

_NOTE = "deadlines told"


class Troubles:
    def __init__(
        self,
        tell: Tell,
        unfinished: Mapping[str, Job],
        booking_of: Callable[[Job], Booking | None],
        store: Store,
    ) -> None:
        self._tell = tell
        self._unfinished = unfinished
        self._booking_of = booking_of
        self._store = store
        stored = store.note(_NOTE, dict[str, float]) or {}  # so that a restart repeats no notice
        self._deadlines_told = {job_id: at for job_id, at in stored.items() if job_id in unfinished}

    def note_job(self, job: Job) -> None:
        """Tell every ending but a success and the owner's own stop."""
        if job.state is not State.FINISHED:
            return
        self._deadlines_told.pop(job.id, None)
        if job.outcome not in (Outcome.SUCCEEDED, Outcome.CANCELLED) and not _was_ended_by_its_caller(job):
            subject = Subject.SKIPPED if job.outcome is Outcome.SKIPPED else Subject.JOB
            self._tell(subject, ": ".join(filter(None, [f"job {job.id} ({job.name}) {_how(job)}", detail_of(job)])))

    def note_outlook(self, key: str) -> None:
        job = self._unfinished.get(key)
        if not (job and job.deadline_at) or self._deadlines_told.get(key) == job.deadline_at:
            return
        if (booking := self._booking_of(job)) and booking.will_miss_deadline:
            self._deadlines_told[key] = job.deadline_at
            self._store.save_note(_NOTE, self._deadlines_told, survives_power_cut=False)
            end = f", and end about {_clock_time(booking.end_at)}" if booking.end_at else ""
            late = f"will miss its deadline of {_clock_time(job.deadline_at)}{end}"
            self._tell(Subject.DEADLINE, f"job {job.id} ({job.name}) {late}")

    def note_guard(self, action: replies.GuardAction) -> None:
        self._tell(Subject.GUARD, action["message"])

    def note_freeze(self, freeze: replies.Freeze) -> None:
        self._tell(Subject.FREEZE, f"{what_happened(freeze)}; {who_held(freeze)}")


def _how(job: Job) -> str:
    if job.outcome is Outcome.FAILED:
        return f"failed with exit code {job.exit_code}" if job.exit_code else "failed"
    return f"was {job.outcome}".replace("_", " ")


def _was_ended_by_its_caller(job: Job) -> bool:
    """By Ctrl-C, or along with the job that it runs inside, which is told of itself if that has failed.

    ffmpeg catches the signal and exits with a code of its own, and its attempt then has no cause.
    """
    signals = (signal.SIGINT, signal.SIGTERM) if job.parent_lease_id else (signal.SIGINT,)
    was_encode_stopped = any(last.exit_code and not last.cause for last in job.attempts[-1:])
    was_signalled = job.exit_code in [128 + each for each in signals] or was_encode_stopped
    return job.is_attached and job.outcome is Outcome.FAILED and was_signalled and not job.has_timed_out


def _clock_time(at: float) -> str:
    return time.strftime("%a %H:%M", time.localtime(at))
