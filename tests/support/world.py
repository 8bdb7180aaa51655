"""A box on paper, for the ledger and the planner."""

from collections import Counter
from itertools import count

from hostd.core.claims import HOST, Claim, Grant, Rank, card_pool
from hostd.core.leases import Lease
from hostd.core.ledger import BoxKind, Ledger, Pool, ServiceHolding, total
from hostd.core.units import GIB
from hostd.planner.admit.plan import plan
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter


def host(gib):
    return Counter({HOST: round(gib * GIB)})


def decisions(snapshot):
    return plan(snapshot, explain=snapshot.waiters).decisions


class World:
    """Sizes are in GiB. Leases and services are named by the test."""

    def __init__(self, total_gib=100, floor=10, others=0, cards=(), kind=None, **slots):
        self.total_gib, self.floor, self.others, self.cards = total_gib, floor, others, cards
        self.kind = kind or (BoxKind.DISCRETE if cards else BoxKind.UNIFIED)
        self.slots = {"gpu": 2, "nvenc": 3, "cpu_encode": 2} | slots
        self.leases, self.used, self.services, self.waiters, self.reasons = {}, {}, {}, {}, {}
        self._clock = count(1)

    @property
    def ledger(self):
        outermost = (used for name, used in self.used.items() if self.leases[name].parent_id is None)
        used = total(outermost) + total(each.used for each in self.services.values() if not each.lease_id)
        available_bytes = (self.total_gib - self.others) * GIB - used[HOST]
        pools = [Pool(HOST, self.total_gib * GIB, available_bytes, floor_bytes=self.floor * GIB, critical_bytes=GIB)]
        for card, gib in enumerate(self.cards):
            pools.append(Pool(card_pool(card), gib * GIB, gib * GIB - used[card_pool(card)], card=card))
        pools = {pool.name: pool for pool in pools}
        return Ledger(self.kind, pools, self.slots, dict(self.leases), dict(self.used), tuple(self.services.values()))

    @property
    def grantable(self):
        return self.ledger.grantable_bytes(HOST) / GIB

    def queue(self, name, memory, *, gpu_memory=0, priority=5, inside=None, may_wait=True, is_guess=False, **slots):
        claim = Claim(
            round(memory * GIB), gpu_memory * GIB, slots, may_use_floor="cpu_encode" in slots, is_guess=is_guess
        )
        self.waiters[name] = Waiter(name, name, claim, Rank(priority, next(self._clock)), may_wait, inside, is_job=True)

    def ask(self, name, memory, **claim):
        """Queue a claim, plan, and return whether it was granted."""
        self.queue(name, memory, **claim)
        return name in self.tick()

    def tick(self):
        started = []
        for name, decision in decisions(Snapshot(self.ledger, list(self.waiters.values()))).items():
            waiter = self.waiters[name]
            if isinstance(decision, Grant):
                self.leases[name] = Lease(
                    name, name, decision, waiter.rank, next(self._clock), "", parent_id=waiter.parent_id
                )
                started.append(name)
            else:
                self.reasons[name] = decision
            if isinstance(decision, Grant) or waiter.parent_id or not waiter.may_wait:
                del self.waiters[name]
        return started

    def use(self, name, gib):
        self.used[name] = host(gib)

    def end(self, name):
        del self.leases[name]
        self.used.pop(name, None)

    def serve(self, name, *, used, share=0, peak=0, mapped=0, starting=False, inside=None):
        self.services[name] = ServiceHolding(name, host(used), starting, host(share), host(peak), host(mapped), inside)
