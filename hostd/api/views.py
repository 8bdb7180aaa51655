"""The daemon's records as the API shows them."""

import time
from dataclasses import asdict
from typing import cast

from hostd import replies
from hostd.core.claims import HOST, Amounts, Slot, card_pool
from hostd.core.encodes import Attempt
from hostd.core.jobs import EarlierAttempt, Job, State
from hostd.core.leases import Lease
from hostd.core.ledger import Ledger, Pool, total
from hostd.core.reasons import Reason
from hostd.core.services import Phase
from hostd.core.swaps import Swap
from hostd.daemon.admission.day_planner import Prospect
from hostd.daemon.jobs.summaries import detail_of, encoder_of
from hostd.machine.gpus.protocol import Gpu
from hostd.servers.advice import is_outdated
from hostd.servers.service import Service
from hostd.servers.sizes import awake_size


def pool_figures(pool: Pool, ledger: Ledger) -> replies.PoolFigures:
    own = (each for each in ledger.accounts if not any(lease.service for lease in each.leases))
    in_leases = (account.used - total(service.used for service in account.services) for account in own)
    return replies.PoolFigures(
        total_bytes=pool.total_bytes,
        available_bytes=pool.available_bytes,
        free_bytes=pool.free_bytes,
        floor_bytes=pool.floor_bytes,
        promised_bytes=ledger.promised[pool.name] + ledger.readahead_in(pool.name),
        readahead_bytes=ledger.readahead_in(pool.name),
        grantable_bytes=ledger.grantable_bytes(pool.name),
        unexplained_bytes=pool.unexplained_bytes,
        services_bytes=total(service.used for service in ledger.services)[pool.name],
        leases_bytes=total(in_leases)[pool.name],
    )


def device(gpu: Gpu) -> replies.Device:
    return replies.Device(
        index=gpu.index,
        name=gpu.name,
        uuid=gpu.uuid,
        pool=gpu.pool,
        utilization_percent=gpu.utilization_percent,
        temperature_c=gpu.temperature_c,
        power_w=gpu.power_w,
    )


def lease(lease: Lease, used: Amounts | None) -> replies.Lease:
    card, amounts = lease.grant.card, lease.grant.amounts
    seen = used if lease.process or lease.container else None
    return replies.Lease(
        id=lease.id,
        name=lease.name,
        memory_bytes=amounts[HOST],
        used_bytes=None if seen is None else seen[HOST],
        card=card,
        gpu_memory_bytes=0 if card is None else amounts[card_pool(card)],
        gpu_used_bytes=None if card is None or seen is None else seen[card_pool(card)],
        slots={slot.value: amounts[slot] for slot in Slot if amounts[slot]},
        priority=lease.rank.priority,
        pid=lease.process.pid if lease.process else None,
        container=lease.container_name or (lease.container.id[:12] if lease.container else None),
        job_id=lease.job_id,
        parent_id=lease.parent_id,
        granted_at=lease.granted_at,
        expires_at=lease.expires_at,
    )


def service(service: Service, ledger: Ledger) -> replies.Service:
    pool, measured, record = service.homes(ledger.pools)[0], service.measured, service.record
    promised = total(each.promised(with_peak=True) for each in ledger.services if each.name == service.name)
    size = (
        service.held
        if service.is_awake(time.monotonic())
        else awake_size(service, record.rest, ledger.pools) or service.held
    )
    return replies.Service(
        name=service.name,
        kind=service.kind,
        state=service.state(time.monotonic()),
        url=service.url,
        pid=measured.sighting.top.pid if measured else None,
        pool=pool.name,
        used_bytes=measured.usage.amounts[pool.name] if measured and measured.usage.is_whole else None,
        share=service.share,
        share_bytes=service.share_bytes(pool),
        promised_bytes=promised[pool.name],
        kv_cache_usage=service.observation.kv_cache_usage,
        requests_running=service.observation.requests_running,
        requests_waiting=service.observation.requests_waiting,
        actions=service.actions,
        goal=service.goal.value if service.goal else None,
        changing=service.is_changing,
        failed=service.failed_at is not None,
        lent=service.phase in (Phase.LENDING, Phase.LENT),
        restarting=service.is_restarting,
        reason=service.reason.describe() if service.reason else None,
        detail=service.detail,
        gateway=service.gateway,
        last_start=cast(replies.ServiceStart, asdict(record.last_start)) if record.last_start else None,
        on_demand=service.is_on_demand,
        aliases=list(service.config.aliases) if service.config else [],
        models=[model.name for model in service.observation.models or ()],
        size_bytes=size[pool.name] or None,
        last_used_at=service.activity.last_use,
        requests=service.activity.requests,
        has_old_command=is_outdated(service),
        pinned_until=record.pinned_until if (record.pinned_until or 0) > time.time() else None,
    )


def swap(swap: Swap) -> replies.Swap:
    return cast(replies.Swap, asdict(swap))


def job(job: Job, reason: Reason | None, prospect: Prospect) -> replies.Job:
    is_queued, booking = job.state is State.QUEUED, prospect.booking
    return replies.Job(
        id=job.id,
        kind=job.kind,
        name=job.name,
        state=job.state,
        reason=reason.describe() if reason and is_queued else job.reason,
        outcome=job.outcome,
        exit_code=job.exit_code,
        detail=detail_of(job),
        priority=job.rank.priority,
        command=job.work.command,
        cwd=job.work.cwd,
        attached=job.is_attached,
        memory_bytes=job.work.claim.memory_bytes,
        gpu_memory_bytes=job.work.claim.gpu_memory_bytes,
        slots=job.work.claim.slots,
        claim_basis=job.work.claim_basis,
        lease_id=job.lease_id,
        peak_bytes=job.peak.memory_bytes if job.peak else None,
        gpu_peak_bytes=job.peak.gpu_memory_bytes if job.peak else None,
        queued_at=job.rank.queued_at,
        started_at=job.started_at,
        finished_at=job.finished_at,
        encoder=encoder_of(job),
        attempts=list(map(_attempt, job.attempts)),
        progress=job.progress,
        on_air=job.is_on_air if job.work.claim.is_lasting else None,
        load=cast(replies.Load, asdict(job.load)) if job.load else None,
        evicted_bytes=job.evicted_bytes,
        outputs=job.outputs,
        after=job.after,
        deadline_at=job.deadline_at,
        estimate_s=job.forecast[0] if job.forecast else None,
        expected_start_at=booking.start_at if is_queued else None,
        expected_end_at=booking.end_at,
        will_miss_deadline=booking.will_miss_deadline,
        earliest_at=job.earliest_at,
        timeout_s=job.timeout_s,
        preemptible=job.is_preemptible,
        grace_s=job.grace_s,
        interruptions=job.interruptions,
        ran_s=job.ran_s,
        earlier_attempts=list(map(_earlier_attempt, job.earlier_attempts)),
        overrun_bytes=job.overrun_bytes,
        absence=cast(replies.Absence, asdict(prospect.absence)) if prospect.absence else None,
        start_is_guess=is_queued and prospect.start_is_guess,
        warnings=job.work.warnings,
        stopping=job.is_told_to_stop and job.state is not State.FINISHED,
        retryable=job.request is not None,
        preset=job.preset.name if job.preset else None,
        params={name: _exact(value) for name, value in job.preset.params.items()} if job.preset else {},
    )


def _exact(value: object) -> object:
    """JavaScript would round a large seed. As text it stays whole, and a preset takes any value as text."""
    return str(value) if isinstance(value, int) and abs(value) > 2**53 else value


def _earlier_attempt(attempt: EarlierAttempt) -> replies.EarlierAttempt:
    return replies.EarlierAttempt(
        outcome=attempt.outcome or "interrupted",
        exit_code=attempt.exit_code,
        detail=attempt.detail,
        started_at=attempt.started_at,
        ended_at=attempt.ended_at,
        memory_bytes=attempt.claim.memory_bytes,
        gpu_memory_bytes=attempt.claim.gpu_memory_bytes,
        peak_bytes=attempt.peak.memory_bytes if attempt.peak else None,
        gpu_peak_bytes=attempt.peak.gpu_memory_bytes if attempt.peak else None,
    )


def _attempt(attempt: Attempt) -> replies.Attempt:
    return cast(replies.Attempt, asdict(attempt))
