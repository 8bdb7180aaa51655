from dataclasses import replace

from hostd.core.claims import HOST, Grant, Rank
from hostd.core.leases import Baseline, Lease, ProcessId, Usage, credit
from hostd.core.units import GIB
from tests.support.world import World, host


def test_a_grant_is_promised_until_it_is_used_and_never_counted_twice():
    world = World(total_gib=100, floor=10)
    world.ask("job", 30)
    assert (world.ledger.promised[HOST], world.grantable) == (30 * GIB, 60)
    world.use("job", 20)
    assert (world.ledger.promised[HOST], world.grantable) == (10 * GIB, 60)


def test_one_holders_overrun_does_not_cancel_anothers_promise():
    world = World()
    world.ask("greedy", 10)
    world.ask("slow", 30)
    world.use("greedy", 25)
    assert world.grantable == 90 - 25 - 30


def test_a_ready_server_is_promised_only_its_mapped_weights():
    world = World()
    world.serve("chat", used=50, share=60, peak=17, mapped=4)
    assert world.grantable == 90 - 50 - 4


def test_a_starting_server_holds_its_share_and_peak():
    world = World()
    world.serve("chat", used=5, share=60, peak=17, starting=True)
    assert world.grantable == 90 - 60 - 17


def test_a_server_inside_a_lease_holds_the_larger_of_the_two():
    for lease_gib, held_gib in [(20, 60), (70, 70)]:
        world = World()
        world.ask("run", lease_gib)
        world.use("run", 5)
        world.serve("chat", used=5, share=60, starting=True, inside="run")
        assert world.grantable == 90 - held_gib


def test_two_leases_of_one_process_add_up_and_its_use_counts_once():
    world = World()
    for name in ("first", "second"):
        world.ask(name, 20)
        world.leases[name] = replace(world.leases[name], process=ProcessId("boot", 1, 1))
    ledger = replace(world.ledger, used={"first": host(25), "second": host(25)})
    assert ledger.promised[HOST] == 15 * GIB
    overran_before_the_second = replace(ledger, used={"first": host(40), "second": host(0)})
    assert overran_before_the_second.promised[HOST] == 20 * GIB


def _lease(name, granted_at, *, private=0, shared=0, box_shared=0):
    baseline = Baseline(Usage(host(private), shared * GIB), box_shared * GIB)
    return Lease(name, name, Grant(host(50)), Rank(5, 0), granted_at, "", baseline)


def test_only_growth_since_the_grant_is_credited():
    leases = [_lease("grew", 1, private=10), _lease("shrank", 2, private=10), _lease("unseen", 3)]
    assert credit(leases, {"grew": Usage(host(14)), "shrank": Usage(host(6))}, 0) == {"grew": host(4), "shrank": {}}


def test_shared_memory_older_than_the_lease_is_not_credited():
    assert credit([_lease("mapper", 1, box_shared=6)], {"mapper": Usage(shared_bytes=7 * GIB)}, 7 * GIB) == {
        "mapper": host(1)
    }


def test_shared_memory_that_two_holders_map_is_credited_once():
    usage = dict.fromkeys("ab", Usage(shared_bytes=4 * GIB))
    credited = credit([_lease("a", 1), _lease("b", 2)], usage, 4 * GIB)
    assert credited["a"] + credited["b"] == host(4)


def test_of_two_readings_the_smaller_counts():
    assert Usage(host(9), 1).least(Usage(host(3), 2, is_whole=False)) == Usage(host(3), 1, is_whole=False)
