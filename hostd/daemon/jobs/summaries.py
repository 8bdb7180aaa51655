"""What the log and the API both say of a job."""

from hostd.core.jobs import Job, State
from hostd.core.units import format_size
from hostd.jobs.kinds import job_kinds
from hostd.video.failures import summarise


def encoder_of(job: Job) -> str | None:
    if job.attempts and job.state is State.FINISHED:
        return job.attempts[-1].encoder  # the wrapper knows best: it may have fallen back while the daemon was down
    return job_kinds()[job.kind].encoder(job.work) if job.kind in job_kinds() else None


def detail_of(job: Job) -> str | None:
    return "; ".join(filter(None, [_news_of(job), _overrun_of(job)])) or None


def _overrun_of(job: Job) -> str | None:
    if not (job.peak and job.overrun_bytes) or job.stopped_because:  # the guard has given its own figures
        return None
    peak = format_size(job.peak.memory_bytes + job.peak.gpu_memory_bytes)
    return f"it overran its claim by {format_size(job.overrun_bytes)}, with a peak of {peak}"


def _news_of(job: Job) -> str | None:
    if job.stopping and not job.detail:
        return f"{job.stopping.why}; it is saving its work"
    return job.detail or summarise(job.attempts) or (job.load.problem if job.load else None)
