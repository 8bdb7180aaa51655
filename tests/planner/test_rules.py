"""The five rules and no starvation, under wrong estimates, failures, cancellations and requests at any hour."""

from collections import Counter
from math import inf

from hypothesis import given, settings
from hypothesis import strategies as st

from hostd.core.claims import HOST
from hostd.core.ledger import total
from hostd.core.units import GIB
from hostd.planner.day.plan import plan_day
from tests.support.timed_world import DAY, MIDNIGHT, MINUTE, TimedWorld, habit

CHAT_GIB, ROOM_GIB = 50, 90
BUSY_HOURS = (7, 9), (17, 23)
DEMAND = habit(*BUSY_HOURS)

_JOB = st.fixed_dictionaries(
    {
        "memory": st.integers(1, ROOM_GIB),
        "gpu_memory": st.integers(0, 24),
        "gpu": st.integers(0, 1),
        "priority": st.integers(1, 10),
        "estimate": st.none() | st.integers(1, 180),
        "takes": st.integers(1, 240),  # unrelated to the estimate: a failure ends early, and a bad guess late
        "due": st.none() | st.integers(1, 36 * 60),
    }
)
_STEP = st.tuples(st.integers(0, 120), _JOB, st.sampled_from(["alone", "alone", "follows", "cancels", "request"]))
_DAYS = given(st.lists(_STEP, min_size=4, max_size=16), st.integers(1, 3), st.integers(0, 24 * 60), st.booleans())


def play(steps, swap_limit, at, has_cards, check):
    """Return the world once its work is done, and the jobs that were cancelled."""
    world = TimedWorld(at, cards=(24, 16) if has_cards else ())
    world.lendable("chat", CHAT_GIB, demand=DEMAND, swap_limit=swap_limit)
    cancelled = set()
    for number, (wait, job, event) in enumerate(steps):
        world.run(world.minute + wait, lambda: check(world))
        earlier = str(number // 2)
        if event == "request":
            world.request("chat")
        elif event == "cancels" and number:
            world.cancel(earlier)
            cancelled.add(earlier)
        claim = job if has_cards else job | {"gpu_memory": 0}
        world.submit(str(number), **claim, after=[earlier] if event == "follows" and number else [])
    world.run(check=lambda: check(world))
    return world, cancelled


def capacity(world):
    return Counter({HOST: ROOM_GIB * GIB, "gpu": 2} | {f"gpu{card}": gib * GIB for card, gib in enumerate(world.cards)})


def is_quiet(start_at, end_at):
    days = range(int(start_at // DAY) * DAY, int(end_at) + 1, DAY)
    return not any(start_at < day + b * 3600 and day + a * 3600 < end_at for day in days for a, b in BUSY_HOURS)


def most_in_a_day(times, day):
    return max((sum(at <= other < at + day - 1e-6 for other in times) for at in times), default=0)


@settings(max_examples=40)
@_DAYS
def test_what_happens_keeps_the_rules_and_no_job_starves(steps, swap_limit, at, has_cards):
    def check(world):
        assert total(lease.grant.amounts for lease in world.leases.values()) + world.services["chat"].used <= capacity(
            world
        )

    world, cancelled = play(steps, swap_limit, at, has_cards, check)
    for number, (_, job, _) in enumerate(steps):
        if (name := str(number)) not in cancelled:
            assert abs(world.ends[name] - world.starts[name] - job["takes"]) < 1e-6
            if job["memory"] > ROOM_GIB - CHAT_GIB:
                start_at = MIDNIGHT + world.starts[name] * MINUTE
                assert is_quiet(start_at, start_at + (job["estimate"] or 0) * MINUTE)
    assert most_in_a_day([start for _, start, _ in world.loans], 24 * 60) <= swap_limit


@settings(max_examples=15)
@_DAYS
def test_every_plan_keeps_the_rules_for_the_whole_day_ahead(steps, swap_limit, at, has_cards):
    def check(world):
        snapshot = world.snapshot()
        day, chat = plan_day(snapshot), world.lenders["chat"]
        booked = []
        for waiter in snapshot.waiters:
            if (booking := day.waiting[waiter.key]).start_at is not None:
                booked.append((booking.start_at, booking.end_at, waiter.claim.on(booking.card)))
                parents = (day.waiting.get(parent) or day.running[parent] for parent in waiter.after)
                assert all((parent.end_at or -inf) <= booking.start_at for parent in parents)
        running = [
            (world.now, each.end_at or 0, world.leases[name].grant.amounts) for name, each in day.running.items()
        ]
        for moment in [start for start, _, _ in booked] + [loan.end_at for loan in day.loans]:
            used = total(amounts for start, end, amounts in booked + running if start <= moment < end)
            is_lent = any(loan.start_at <= moment < loan.end_at for loan in day.loans)
            assert used + (Counter() if is_lent else chat.frees) <= capacity(world)
        new = [loan for loan in day.loans if loan.start_at > world.now or not chat.is_away]
        assert all(is_quiet(loan.start_at, loan.end_at + chat.wake_s) for loan in new)
        assert most_in_a_day([*chat.swapped_at, *(loan.start_at for loan in new)], DAY) <= swap_limit

    play(steps, swap_limit, at, has_cards, check)
