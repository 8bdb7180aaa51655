"""The one decision: who starts now, who is refused, and who makes room. The daemon only carries it out.

It is a pure function of a snapshot, so `fit`, a job's reason and the simulator get their answers from it too.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

from hostd.core.claims import Grant
from hostd.core.reasons import Blocked, Evicting, Reason
from hostd.core.swaps import Departure, Interruption
from hostd.planner.admit.releases import loans, unloads
from hostd.planner.admit.rules import Decision, Rules
from hostd.planner.admit.swaps import expired
from hostd.planner.line import Group
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter


@dataclass(frozen=True)
class Plan:
    decisions: Mapping[str, Decision]  # by waiter's key, in the order decided. A job that is left out waits.
    refused: frozenset[str]  # the waiters whose reason is their answer
    evict: Mapping[str, int]  # for each GPU claim that awaits an eviction, the bytes of MemFree that it needs
    lend: Sequence[str]
    restore: Sequence[str]
    unload: Sequence[str]
    depart: Mapping[str, Departure]  # by service. One that is left out of a later plan stays, if it still can.
    expected_at: Mapping[str, float]  # for a start or a load, when running work should have made its room
    needed: frozenset[str]  # the services that queued jobs need to be up
    interrupt: Mapping[str, Interruption] = field(default_factory=dict)  # by job id; never one that is stopping


def plan(snapshot: Snapshot, explain: Iterable[Waiter] = ()) -> Plan:
    """Decide the queue. Each waiter in `explain` gets a decision for certain, as if it had joined, if it has not."""
    rules = Rules(snapshot)
    decided = _walk(snapshot, rules, list(explain))
    lend, restore = loans(snapshot)
    return Plan(
        decisions={waiter.key: decision for waiter, decision in decided},
        refused=frozenset(waiter.key for waiter, decision in decided if _is_refusal(decision, waiter, snapshot)),
        evict=rules.evict,
        lend=lend,
        restore=restore,
        unload=unloads(snapshot, decided),
        depart=expired(snapshot) | rules.departures(),
        expected_at=rules.expected_at,
        needed=snapshot.awaited_services,
        interrupt=rules.interruptions(),
    )


def _walk(snapshot: Snapshot, rules: Rules, explain: list[Waiter]) -> list[tuple[Waiter, Decision]]:
    """Decide waiters in the line's order, and pass over the members of a group that have no chance."""
    line = snapshot.line
    groups = [*line.groups.values(), *(Group([line.place_of(each, number)]) for number, each in enumerate(explain))]
    decided = _decide_out_of_turn(groups, snapshot, rules)
    fronts = [(group.places[0], 0, group) for group in groups]
    heapify(fronts)
    passed_over: set[Group] = set()  # those of which some members have been
    while fronts:
        place, index, group = heappop(fronts)
        if is_new := place.waiter.key not in decided:
            decided[place.waiter.key] = place.waiter, rules.decide(place.waiter)
        nexts: dict[Group, int | None]
        if is_new and isinstance(decided[place.waiter.key][1], Grant | Evicting):
            # A grant changes what the rules say of the members that were passed over, and that come after it.
            nexts = {each: bisect_right(each.places, place) for each in (group, *passed_over)}
            if passed_over:
                fronts, passed_over = sorted(each for each in fronts if each[2] not in passed_over), set()
        else:
            nexts = {group: group.next_hopeful(index + 1, rules.has_a_chance)}
            if index + 1 < len(group.places) and nexts[group] != index + 1:
                passed_over.add(group)
        for each, next_index in nexts.items():
            if next_index is not None and next_index < len(each.places):
                heappush(fronts, (each.places[next_index], next_index, each))
    return list(decided.values())


def _decide_out_of_turn(groups: list[Group], snapshot: Snapshot, rules: Rules) -> dict[str, tuple[Waiter, Decision]]:
    decided: dict[str, tuple[Waiter, Decision]] = {}

    # Nested claims go first and never queue: the lease around them cannot end until they have.
    for *_, waiter in sorted(group.places[0] for group in groups):
        if waiter.key not in decided and waiter.parent_id in snapshot.ledger.leases:
            decided[waiter.key] = waiter, rules.decide(waiter)

    # As a service leaves, one brief job may go first. Else apps that take turns would keep it out for ever, and a long
    # job could take the memory that was freed for it.
    if any(each.is_going for each in snapshot.residents):
        firsts = ((group, group.next_hopeful(0, rules.may_take_turn)) for group in groups)
        first = min((group.places[index] for group, index in firsts if index is not None), default=None)
        if first and first.waiter.key not in decided:
            decided[first.waiter.key] = first.waiter, rules.give_turn(first.waiter)
    return decided


def _is_refusal(decision: Decision, waiter: Waiter, snapshot: Snapshot) -> bool:
    if not isinstance(decision, Reason) or isinstance(decision, Evicting):
        return False
    is_submitted = waiter.is_job and waiter.is_planned and not waiter.is_attached
    if is_submitted or (waiter.is_job and isinstance(decision, Blocked)):
        return False  # a submitted job stays even if it can never fit, since a change of config can save it
    return decision.is_final or not waiter.may_wait or waiter.parent_id in snapshot.ledger.leases
