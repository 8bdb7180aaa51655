"""Which preemptible jobs give way to a waiter: the fewest that make its room, and of those the cheapest."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from hostd.core.claims import Amounts, Grant
from hostd.core.ledger import Account, total
from hostd.core.reasons import Interrupting
from hostd.core.swaps import Cause, Interruption
from hostd.planner.admit.cover import cheapest_cover
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter


@dataclass(frozen=True)
class Victim:
    job_id: str
    label: str
    frees: Amounts
    cost: float  # priority times memory times the time that is wasted
    gone_at: float  # at the latest
    is_stopping: bool


@dataclass(frozen=True)
class Preemption:
    """The jobs that make room for one waiter."""

    waiter: Waiter
    option: Grant
    victims: tuple[Victim, ...]

    @property
    def frees(self) -> Amounts:
        return total(each.frees for each in self.victims)

    def reason(self) -> Interrupting:
        return Interrupting(tuple(each.label for each in self.victims), max(each.gone_at for each in self.victims))

    def interruptions(self, snapshot: Snapshot) -> dict[str, Interruption]:
        growth = self.waiter.growth
        cause = Cause.JOB if not growth else Cause.OWNER if snapshot.is_pinned(growth.service) else Cause.REQUEST
        word = Interruption(cause, self.waiter.key, self.waiter.label)
        return {each.job_id: word for each in self.victims if not each.is_stopping}


def victims(snapshot: Snapshot, among: Collection[str] | None = None) -> list[Victim]:
    """Return the preemptible jobs that are stopping, and those with these ids, which by default are all."""
    found = (_victim(account, snapshot) for account in snapshot.ledger.accounts if account.leases)
    return [each for each in found if each and (each.is_stopping or among is None or each.job_id in among)]


def find_preemption(
    waiter: Waiter, options: Iterable[Grant], left: Mapping[str, int], candidates: Sequence[Victim]
) -> Preemption | None:
    """Return None if it needs no job to go, or if all would not make its room. Those that are stopping count first."""
    rest = [each for each in candidates if not each.is_stopping]
    whole_cost = 1 + sum(each.cost for each in rest)
    offers = [(each.frees, 1 + each.cost / whole_cost) for each in rest]  # so that one job more always costs more
    found = []
    for option in options if candidates else ():
        short = shortfall(option, left)
        stopping = [each for each in candidates if each.is_stopping and each.frees & short]
        cover = cheapest_cover(short - total(each.frees for each in stopping), offers)
        if short and cover is not None:
            preemption = Preemption(waiter, option, (*stopping, *(rest[index] for index in cover)))
            found.append((sum(offers[index][1] for index in cover), preemption))
    return min(found, key=lambda each: each[0])[1] if found else None


def shortfall(option: Grant, left: Mapping[str, int]) -> Amounts:
    return +Counter({name: amount - left.get(name, 0) for name, amount in option.amounts.items()})


def with_more(left: Mapping[str, int], more: Amounts) -> dict[str, int]:
    return {name: amount + more[name] for name, amount in left.items()}


def _victim(account: Account, snapshot: Snapshot) -> Victim | None:
    lease, run, now = account.leases[0], snapshot.run_of(account), snapshot.now
    if not (run.preemptible and lease.job_id):
        return None
    cost = lease.rank.priority * account.held.total() * run.preemptible.lost_s(now - lease.granted_at)
    gone_at = (now if run.stopping_since is None else run.stopping_since) + run.preemptible.grace_s
    label = f"job {lease.job_id} ({lease.name})"
    return Victim(lease.job_id, label, account.held, cost, gone_at, run.stopping_since is not None)
