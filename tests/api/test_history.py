from hostd.api.history import MemoryHistory
from hostd.core.units import GIB
from hostd.store.database import Store
from tests.support.box import until
from tests.support.world import World


def test_each_minute_keeps_its_tightest_moment(tmp_path):
    world, store = World(total_gib=100, floor=10), Store(tmp_path / "db")
    history = MemoryHistory(store, lambda: world.ledger)
    for look in range(70):
        world.others = {7: 80, 40: 30}.get(look, 20)
        history.look()
    assert [sample["grantable_bytes"] / GIB for sample in history.samples()] == [10, 60, 70]
    assert MemoryHistory(store, None).samples() == history.samples()[:2]


def test_the_daemon_samples_by_itself(box):
    box.start().client.acquire("flux", memory="1GiB")
    until(lambda: any(each["promised_bytes"] == GIB for each in box.request("GET", "/v1/history").body["samples"]))
