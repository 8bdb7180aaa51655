from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostd.core.claims import HOST, Grant
from hostd.core.ledger import BoxKind, total
from hostd.core.reasons import Behind, NeedsMemory, NeedsSlot, NoSuchGpu, ReadingMissing, ServiceStarting, TooLarge
from hostd.core.units import GIB
from hostd.planner.snapshot import Snapshot
from tests.support.world import World, decisions, host


def test_two_jobs_cannot_claim_the_same_memory():
    world = World(total_gib=20, floor=10)
    world.queue("first", 6)
    world.queue("second", 6)
    assert world.tick() == ["first"]
    assert world.reasons["second"] == NeedsMemory(HOST, 6 * GIB, 4 * GIB, short_bytes=2 * GIB)


def test_priority_goes_first_and_then_age():
    world = World()
    for name, priority in [("low", 1), ("old", 5), ("young", 5), ("high", 9)]:
        world.queue(name, 1, priority=priority)
    assert world.tick() == ["high", "old", "young", "low"]


def test_slots_are_counted():
    world = World(gpu=1)
    assert world.ask("first", 1, gpu=1)
    assert not world.ask("second", 1, gpu=1)
    assert world.reasons["second"] == NeedsSlot("gpu", needed=1, free=0, total=1)
    assert world.ask("no gpu", 1)


def test_small_work_passes_only_while_it_leaves_room_for_the_first_waiter():
    world = World(total_gib=110, floor=10)
    world.ask("running", 50)
    assert not world.ask("big", 70)
    assert world.ask("small", 20)
    assert not world.ask("one too many", 20)
    assert world.reasons["one too many"] == Behind("big", HOST, 10 * GIB, is_slot=False)
    world.end("running")
    assert world.tick() == ["big"]


def test_a_job_that_only_stopping_a_server_can_help_says_so_and_blocks_nobody():
    world = World()
    world.serve("chat", used=70)
    world.serve("embeddings", used=2)
    assert not world.ask("flux", 30)
    assert world.reasons["flux"].describe()["held_by_services_bytes"] == {"chat": 70 * GIB}
    assert "stopping chat (70.0 GiB) would" in str(world.reasons["flux"])
    assert world.ask("small", 18)


def test_memory_that_strangers_hold_is_named():
    world = World(others=80)
    world.ask("job", 30)
    assert "programs outside hostd hold 80.0 GiB" in str(world.reasons["job"])


def test_more_than_the_pool_less_the_floor_can_never_fit():
    world = World(total_gib=100, floor=10)
    world.ask("huge", 91)
    assert world.reasons["huge"] == TooLarge(HOST, 91 * GIB, 100 * GIB, 90 * GIB)
    assert world.ask("just", 90)


@pytest.mark.parametrize(("kind", "is_quiet"), [(BoxKind.UNIFIED, True), (BoxKind.HOST, False)])
def test_a_start_holds_up_gpu_work_and_on_unified_memory_any_large_job(kind, is_quiet):
    world = World(kind=kind)
    world.serve("chat", used=10, share=40, peak=17, starting=True)
    assert not world.ask("image", 1, gpu=1)
    assert world.reasons["image"] == ServiceStarting("chat", 47 * GIB)
    assert (world.ask("small", 1), world.ask("script", 20)) == (True, not is_quiet)


def test_a_cpu_encode_may_use_the_floor_and_ignores_a_start_up_peak():
    world = World(total_gib=100, floor=10)
    world.serve("chat", used=10, share=95, peak=5, starting=True)
    assert world.ask("encode", 4, cpu_encode=1)
    assert not world.ask("below critical", 1, cpu_encode=1)


def test_encodes_pass_a_waiter_one_at_a_time():
    world = World()
    world.ask("running", 50)
    world.ask("everything", 90)
    assert world.ask("first encode", 1, cpu_encode=1)
    assert not world.ask("second encode", 1, cpu_encode=1)
    world.end("running")
    world.end("first encode")
    assert world.tick()[0] == "everything"


def test_gpu_memory_is_the_hosts_on_a_gb10_and_nobodys_without_a_gpu():
    unified, plain = World(), World(kind=BoxKind.HOST)
    unified.ask("job", 5, gpu_memory=20)
    plain.ask("job", 5, gpu_memory=20)
    assert unified.grantable == 65
    assert plain.reasons["job"] == NoSuchGpu()


def test_cards_are_never_summed_and_the_emptiest_is_chosen():
    world = World(cards=(24, 24), gpu=4)
    assert not world.ask("too big", 1, gpu_memory=30, gpu=1)
    assert world.reasons["too big"].is_final
    for name in "abc":
        world.queue(name, 1, gpu_memory=16, gpu=1)
    assert [world.leases[name].grant.card for name in world.tick()] == [0, 1]
    assert world.reasons["c"].short_bytes == 8 * GIB


def test_nothing_is_granted_from_a_pool_that_cannot_be_read():
    world = World(cards=(24,))
    world.queue("gpu", 1, gpu_memory=1)
    world.queue("cpu", 1)
    ledger = world.ledger
    blind = replace(ledger, pools=ledger.pools | {"gpu0": replace(ledger.pools["gpu0"], available_bytes=None)})
    decided = decisions(Snapshot(blind, list(world.waiters.values())))
    assert decided["gpu"] == ReadingMissing(ledger.gpu_source)
    assert decided["cpu"].amounts == {HOST: GIB}


def test_a_nested_claim_draws_on_the_lease_around_it():
    world = World(gpu=1)
    world.ask("outer", 90, gpu=1)
    world.use("outer", 0.01)
    assert world.ask("inner", 90, gpu=1, inside="outer")
    assert world.ask("innermost", 90, gpu=1, inside="inner")
    assert world.ledger.promised["gpu"] == 1


def test_what_the_outer_lease_uses_or_has_lent_cannot_be_drawn():
    world = World()
    world.ask("outer", 90)
    world.use("outer", 30)
    world.queue("first", 40, inside="outer")
    world.queue("second", 40, inside="outer")
    assert world.tick() == ["first"]
    assert not world.ask("third", 21, inside="outer")
    assert world.ask("fourth", 20, inside="outer")


def test_what_a_grandchild_drew_cannot_be_drawn_again():
    world = World(gpu=1)
    world.ask("outer", 90, gpu=1)
    world.ask("small", 1, inside="outer")
    assert world.ask("grandchild", 80, gpu=1, inside="small")
    assert not world.ask("memory", 80, inside="outer")
    assert not world.ask("slot", 1, gpu=1, inside="outer")


def test_an_overrun_a_starting_server_and_unseen_use_are_not_spare():
    def can_draw(world, **changes):
        world.queue("inner", 50, inside="outer")
        decision = decisions(Snapshot(replace(world.ledger, **changes), list(world.waiters.values())))["inner"]
        return isinstance(decision, Grant)

    plain, overrun, serving = worlds = [World() for _ in range(3)]
    for world in worlds:
        world.ask("outer", 90)
    overrun.ask("child", 1, inside="outer")
    overrun.used = {"child": host(60), "outer": host(60)}
    serving.serve("chat", used=0, share=60, starting=True, inside="outer")
    assert [can_draw(world) for world in worlds] == [True, False, False]
    assert not can_draw(plain, last_seen={"outer": host(60)})


def test_a_nested_excess_is_granted_ahead_of_the_queue():
    world = World()
    world.ask("outer", 50)
    world.ask("waiter", 90)
    assert world.ask("inner", 60, inside="outer")
    assert world.grantable == 30


def test_a_nested_encode_or_guess_goes_ahead_on_a_full_box():
    world = World(cpu_encode=1)
    world.ask("outer", 90, cpu_encode=1)
    world.use("outer", 99)
    assert world.ask("encode", 2, cpu_encode=1, inside="outer")
    assert world.ask("another", 2, cpu_encode=1, inside="outer")
    assert world.ask("guess", 1, is_guess=True, inside="outer")


_CLAIMS = st.tuples(st.integers(1, 90), st.integers(0, 1))


@given(st.lists(st.tuples(_CLAIMS, st.integers(1, 10), st.booleans(), st.floats(0, 1)), max_size=30))
def test_nothing_is_ever_overbooked(arrivals):
    world = World()
    for number, ((memory, gpu), priority, ends_one, fraction_used) in enumerate(arrivals):
        if world.ask(str(number), memory, gpu=gpu, priority=priority):
            world.use(str(number), memory * fraction_used)
        granted = total(lease.grant.amounts for lease in world.leases.values())
        assert granted[HOST] <= 90 * GIB
        assert granted["gpu"] <= 2
        if ends_one and world.leases:
            world.end(next(iter(world.leases)))


@given(_CLAIMS, _CLAIMS, st.lists(_CLAIMS, max_size=30))
def test_later_work_never_delays_the_first_waiter(running, waiter, later):
    world = World()
    world.ask("running", running[0], gpu=running[1])
    world.ask("waiter", waiter[0], gpu=waiter[1])
    for number, (memory, gpu) in enumerate(later):
        world.ask(str(number), memory, gpu=gpu)
    world.end("running")
    world.tick()
    assert "waiter" in world.leases
