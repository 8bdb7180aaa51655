"""This box's last day of work, as a scenario."""

from collections.abc import Mapping, Sequence

from hostd.core import jobs
from hostd.core.claims import HOST
from hostd.core.ledger import Ledger, total
from hostd.core.units import GIB
from hostd.errors import NotFoundError
from hostd.planner.clock import DAY_S
from hostd.planner.forecast.demand import REMEMBERED_S
from hostd.planner.lenders import Lender
from hostd.simulator.scenario import MOST_JOBS, Job, Scenario, Service


def scenario_from_history(
    past: Sequence[jobs.Job], ledger: Ledger, lenders: Sequence[Lender], requests_at: Mapping[str, Sequence[float]]
) -> Scenario:
    """Replay the last 24 hours of jobs, from the first of them, on the box as it is now, lending all of `lenders`.

    A scenario has one pool. With discrete cards it is the largest card, and the jobs are those that used a card.
    """
    pool = max(ledger.pools.values(), key=lambda pool: (pool.card is not None, pool.total_bytes))
    ran = [job for job in past if _has_run(job) and (pool.name == HOST or job.work.claim.uses_gpu)]
    if not ran:
        raise NotFoundError("no job has run to its end on this box yet, so there is nothing to replay")
    since = max(job.finished_at or 0 for job in ran) - DAY_S
    recent = (job for job in ran if (job.finished_at or 0) > since)
    ran = sorted(recent, key=lambda job: job.rank.queued_at)[-MOST_JOBS:]
    origin = max(since, ran[0].rank.queued_at)
    lenders = [lender for lender in lenders if lender.frees[pool.name]]
    awake = total(lender.frees for lender in lenders if not lender.is_away)
    room_bytes = ledger.headroom_later().get(pool.name, 0) + awake[pool.name]
    ids = {job.id for job in ran}
    return Scenario(
        name="this box's history",
        memory_gib=max(room_bytes, total(lender.frees for lender in lenders)[pool.name], 1) / GIB,
        slots=dict(ledger.slots),
        services=[_service(lender, pool.name, requests_at.get(lender.name, ()), origin) for lender in lenders],
        jobs=[_job(job, pool.card, origin, ids) for job in ran],
    )


def _has_run(job: jobs.Job) -> bool:
    is_queued_work = not job.work.claim.is_lasting and not job.parent_lease_id
    return is_queued_work and job.started_at is not None and job.finished_at is not None


def _job(job: jobs.Job, card: int | None, origin: float, ids: set[str]) -> Job:
    claim = job.work.claim
    return Job(
        id=job.id,
        kind=job.kind,
        arrival_s=max(0, job.rank.queued_at - origin),
        memory_gib=(claim.gpu_memory_bytes + (claim.memory_bytes if card is None else 0)) / GIB,
        slots=claim.slots,
        priority=job.rank.priority,
        deadline_s=None if job.deadline_at is None else job.deadline_at - origin,
        after=[parent for parent in job.after if parent in ids],
        estimate_s=job.forecast[0] if job.forecast else None,  # what was known before it ran
        duration_s=job.kept_s + max(0, (job.finished_at or 0) - (job.started_at or 0)),
    )


def _service(lender: Lender, pool: str, requests_at: Sequence[float], origin: float) -> Service:
    times_s = sorted(at - origin for at in requests_at)
    return Service(
        name=lender.name,
        memory_gib=lender.frees[pool] / GIB,
        wake_s=lender.wake_s,
        max_sleeps=lender.swap_limit,
        history_s=[at for at in times_s if -REMEMBERED_S <= at < 0],
        requests_s=[at for at in times_s if 0 <= at < DAY_S],
    )
