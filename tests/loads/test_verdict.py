import pytest

from hostd.core.claims import Claim
from hostd.core.units import GIB
from hostd.daemon.admission.fit import judge
from hostd.planner.snapshot import Snapshot
from tests.support.world import World


@pytest.mark.parametrize(
    ("gib", "verdict", "after"),
    [
        (10, "now", []),
        (25, "later", ["train"]),
        (35, "later", ["train", "render"]),
        (60, "later", ["chat"]),
        (88, "later", []),
        (91, "never", []),
    ],
)
def test_a_size_fits_now_or_after_named_work_or_never(gib, verdict, after):
    world = World(total_gib=100, floor=10, others=5)
    world.serve("chat", used=50)
    world.ask("render", 10)
    world.ask("train", 15)
    world.use("train", 7)
    fit = judge(Claim(gib * GIB), Snapshot(world.ledger, []))
    assert (fit["verdict"], fit["after"]) == (verdict, after)
    assert all(name in fit["message"] for name in after)
