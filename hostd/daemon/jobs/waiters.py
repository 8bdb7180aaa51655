"""A job as the planner sees it."""

from hostd.core.jobs import DEFAULT_GRACE_S, Job
from hostd.planner.forecast.durations import SHORTEST_S, Forecast
from hostd.planner.runs import Preemptible, Run
from hostd.planner.waiter import Waiter


def run_of(job: Job) -> Run:
    grace_s = DEFAULT_GRACE_S if job.grace_s is None else job.grace_s
    terms = Preemptible(grace_s, job.interruptions, job.ran_s, job.work.can_resume)
    return Run(
        forecast=Forecast(*job.forecast) if job.forecast else None,
        deadline_at=job.deadline_at,
        timeout_s=None if job.attempt_timeout_s is None else max(job.attempt_timeout_s, SHORTEST_S),
        preemptible=terms if job.is_preemptible else None,
        stopping_since=job.stopping.since if job.stopping else None,
    )


def waiter_of(job: Job, parent_id: str | None = None, after: tuple[str, ...] = ()) -> Waiter:
    """`parent_id` is the open lease that it is inside, and `after` the jobs that it still waits for."""
    run = run_of(job)
    return Waiter(
        key=job.id,
        label=f"job {job.id} ({job.name})",
        claim=job.work.claim,
        rank=job.rank,
        may_wait=job.work.may_wait or job.work.is_provisional,
        parent_id=parent_id,
        obeys_pause=job.started_at is None,  # else it is under way, and only needs another claim
        is_job=True,
        forecast=run.forecast,
        deadline_at=job.deadline_at,
        after=after,
        is_provisional=job.work.is_provisional,
        caller_pid=job.wrapper.pid if job.wrapper else None,
        is_attached=job.is_attached,
        service=job.work.service,
        earliest_at=job.earliest_at,
        timeout_s=run.timeout_s,
        preemptible=run.preemptible,
    )
