"""Whether a claim would be granted now, later or never. It asks the planner, and grants nothing."""

import math
from collections.abc import Sequence

from hostd import replies
from hostd.core.claims import DEFAULT_PRIORITY, HOST, Claim, Rank
from hostd.core.ledger import Account, Ledger
from hostd.core.reasons import NeedsMemory, Reason
from hostd.core.units import format_size
from hostd.planner.admit.plan import Snapshot, Waiter, plan

_QUESTION = "does it fit"


def judge(claim: Claim, ledger: Ledger, queue: Sequence[Waiter]) -> replies.Fit:
    """Decide `claim` as if it joined the queue now, at the usual priority."""
    asker = Waiter(_QUESTION, _QUESTION, claim, Rank(DEFAULT_PRIORITY, math.inf))
    decision = plan(Snapshot(ledger, [*queue, asker]))[_QUESTION]
    fit = replies.Fit(
        verdict="now",
        message="",
        memory_bytes=claim.memory_bytes,
        gpu_memory_bytes=claim.gpu_memory_bytes,
        reason=None,
        after=[],
        model=None,
    )
    if not isinstance(decision, Reason):
        sizes = (decision.amounts[HOST], ledger.headroom().get(HOST))
        return fit | {"message": "fits now: it claims {} and {} is grantable".format(*map(format_size, sizes))}
    if decision.is_final:
        return fit | {"verdict": "never", "message": str(decision), "reason": decision.describe()}
    after = _must_end(decision, ledger) if isinstance(decision, NeedsMemory) else []
    ending = f"{' and '.join(after)} {'ends' if len(after) == 1 else 'end'}"
    message = f"fits after {ending}. It {decision}" if after else f"does not fit now: {decision}"
    return fit | {"verdict": "later", "message": message, "reason": decision.describe(), "after": after}


def _must_end(shortage: NeedsMemory, ledger: Ledger) -> list[str]:
    """Name the fewest holders whose end frees enough, with servers and streams as the last resort."""

    def held_bytes(account: Account) -> int:
        return (account.used + account.promised(with_peak=True))[shortage.pool]

    names, freed_bytes = [], 0
    ends_suffice = sum(held_bytes(each) for each in ledger.accounts if not each.is_lasting) >= shortage.short_bytes
    for account in sorted(ledger.accounts, key=held_bytes, reverse=True):
        if not (account.is_lasting and ends_suffice):
            job_id = None if account.services else account.leases[0].job_id
            names.append(f"job {job_id} ({account.name})" if job_id else account.name)
            freed_bytes += held_bytes(account)
            if freed_bytes >= shortage.short_bytes:
                return names
    return []
