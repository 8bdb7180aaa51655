"""Whether a claim would be granted now, later or never. It asks the planner, and grants nothing."""

from hostd import replies
from hostd.core.claims import DEFAULT_PRIORITY, HOST, Claim, Rank
from hostd.core.ledger import Ledger
from hostd.core.reasons import NeedsMemory, Reason
from hostd.core.units import format_size
from hostd.planner.admit.plan import plan
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter

_QUESTION = "does it fit"


def judge(claim: Claim, snapshot: Snapshot, parent_id: str | None = None) -> replies.Fit:
    """Decide `claim` as a lease that is asked for now, at the usual priority, and will not wait."""
    asker = Waiter(_QUESTION, _QUESTION, claim, Rank(DEFAULT_PRIORITY, snapshot.now), False, parent_id)
    decided, ledger = plan(snapshot, explain=[asker]), snapshot.ledger
    fit = replies.Fit(
        verdict="now",
        message="",
        memory_bytes=claim.memory_bytes,
        gpu_memory_bytes=claim.gpu_memory_bytes,
        reason=None,
        after=[],
        model=None,
    )
    reason = decided.decisions[_QUESTION]
    if not (isinstance(reason, Reason) and _QUESTION in decided.refused):
        sizes = (claim.on(None if isinstance(reason, Reason) else reason.card)[HOST], ledger.headroom().get(HOST))
        return fit | {"message": "fits now: it claims {} and {} is grantable".format(*map(format_size, sizes))}
    if reason.is_final:
        return fit | {"verdict": "never", "message": str(reason), "reason": reason.describe()}
    after = _must_end(reason, ledger) if isinstance(reason, NeedsMemory) else []
    ending = f"{' and '.join(after)} {'ends' if len(after) == 1 else 'end'}"
    message = f"fits after {ending}. It {reason}" if after else f"does not fit now: {reason}"
    return fit | {"verdict": "later", "message": message, "reason": reason.describe(), "after": after}


def _must_end(shortage: NeedsMemory, ledger: Ledger) -> list[str]:
    """Name the fewest holders whose end frees enough, with servers and streams as the last resort."""
    pool, names, freed_bytes = shortage.pool, [], 0
    ends_suffice = sum(each.held[pool] for each in ledger.accounts if not each.is_lasting) >= shortage.short_bytes
    for account in sorted(ledger.accounts, key=lambda each: each.held[pool], reverse=True):
        if not (account.is_lasting and ends_suffice):
            job_id = None if account.services else account.leases[0].job_id
            names.append(f"job {job_id} ({account.name})" if job_id else account.name)
            freed_bytes += account.held[pool]
            if freed_bytes >= shortage.short_bytes:
                return names
    return []
