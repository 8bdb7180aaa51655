from dataclasses import replace

import pytest

from hostd.cli.tune_trials import Trials, smallest_near_the_best
from hostd.config.storage import StorageConfig
from hostd.core.claims import HOST, Grant
from hostd.core.ledger import BoxKind
from hostd.core.loads import Readahead
from hostd.core.reasons import Evicting
from hostd.core.units import GIB, MIB
from hostd.machine.mounts import mount_in
from hostd.models.readahead.budget import room_for_windows
from hostd.models.readahead.windows import Tunings, choose_window
from hostd.models.reader.loader import Sight
from hostd.models.reader.loader_position import LoaderPosition
from hostd.planner.admit.plan import plan
from hostd.planner.snapshot import Snapshot
from tests.support.world import World

MOUNTINFO = rb"""28 1 254:0 / / rw - ext4 /dev/vda rw
40 28 0:40 / /mnt/my\040nas rw shared:1 - autofs systemd-1 rw
41 40 0:41 / /mnt/my\040nas rw shared:2 - nfs4 nas:/models rw,vers=4.2,rsize=1048576,addr=192.0.2.1
42 28 0:42 / /dev/shm rw - tmpfs tmpfs rw
"""


@pytest.mark.parametrize(
    ("path", "point", "medium"),
    [
        ("/mnt/my nas/m", "/mnt/my nas", "network"),
        ("/mnt/my nasty/m", "/", "solid"),
        ("/dev/shm/m", "/dev/shm", "memory"),
    ],
)
def test_a_paths_mount(path, point, medium):
    mount = mount_in(MOUNTINFO, path)
    assert (mount.point, mount.medium) == (point, medium)


def test_a_tuning_goes_stale_with_the_mount_or_the_format(tmp_path):
    tunings, nas = Tunings(tmp_path / "tunings.json"), mount_in(MOUNTINFO, "/mnt/my nas/m")
    tunings.save(nas, "gguf", 0)
    remounted = mount_in(MOUNTINFO.replace(b"rsize=1048576", b"rsize=65536"), "/mnt/my nas/m")

    def window(mount, model_format):
        chosen = choose_window(Readahead(), mount, lambda: model_format, tunings)
        return bool(chosen.size_bytes), "stale" in chosen.basis

    assert window(nas, "gguf") == (False, False)
    assert window(nas, "safetensors") == window(remounted, "gguf") == (True, True)
    assert window(mount_in(MOUNTINFO, "/m"), "gguf") == (True, False)


@pytest.mark.parametrize(("cold_s", "chosen"), [([10, 7, 5.3, 5], 2), ([10, 9.5, 9.4, 11], 0)])
def test_tune_picks_the_smallest_window_near_the_best(cold_s, chosen):
    assert smallest_near_the_best([Trials(window, [each]) for window, each in enumerate(cold_s)]).window_bytes == chosen


def with_free(ledger, gib):
    return replace(ledger, pools={HOST: replace(ledger.pools[HOST], free_bytes=gib * GIB)})


def test_windows_count_against_the_ledger_and_give_way_to_work():
    world = World(total_gib=100, floor=10)
    world.ask("train", 60, gpu=1)
    assert room_for_windows(world.ledger) == 30 * GIB
    assert room_for_windows(with_free(world.ledger, 62)) == 2 * GIB
    assert room_for_windows(replace(with_free(world.ledger, 62), kind=BoxKind.HOST)) == 30 * GIB
    reading_ahead = replace(world.ledger, readahead_bytes=GIB)
    assert (reading_ahead.grantable_bytes(HOST), reading_ahead.headroom()[HOST]) == (29 * GIB, 30 * GIB)
    assert world.ask("render", 30)
    assert room_for_windows(world.ledger) == 64 * MIB
    world.others = 99.5
    assert room_for_windows(world.ledger) == 0


def test_memfree_must_also_cover_what_other_gpu_work_has_yet_to_allocate():
    world = World()
    world.ask("train", 30, gpu=1)
    world.use("train", 10)
    world.ask("render", 5)
    world.queue("image", 8, gpu=1)
    snapshot = Snapshot(with_free(world.ledger, 25), list(world.waiters.values()), can_evict=True)
    assert (plan(snapshot).decisions, plan(snapshot).evict) == ({"image": Evicting(3 * GIB)}, {"image": 8 * GIB})
    assert plan(replace(snapshot, evictions={"image": False})).evict
    without_need = (replace(snapshot, evictions={"image": True}), replace(snapshot, can_evict=False))
    for each in (*without_need, replace(snapshot, ledger=replace(snapshot.ledger, kind=BoxKind.HOST))):
        assert isinstance(plan(each).decisions["image"], Grant)


def position_after(*sights):
    """Each sight is the files held, of four of 1 GiB, and the MiB of them that are resident."""
    position = LoaderPosition([GIB] * 4)
    for number, (held, mib) in enumerate(sights):
        position.update(Sight(frozenset(held), mapped_bytes=mib * MIB), now=number * 0.02)
    return position


def test_a_look_at_each_header_is_not_progress():
    position = position_after(*(([number], 1) for number in range(4)), ([], 0))
    assert (position.cursor, position.has_begun, position.reach_bytes(64 * MIB)) == (0, False, 65 * MIB)


def test_a_loader_that_maps_every_shard_first_is_followed_by_what_is_resident():
    position = position_after((range(4), 0), (range(4), 1100), (range(4), 2500))
    assert (position.cursor, position.reach_bytes(64 * MIB), position.is_behind(0)) == (2, (452 + 64) * MIB, False)


def test_a_loader_with_an_order_of_its_own_is_not_led_past_its_shard():
    position = position_after(([2], 1000), ([0], 500))
    assert (position.cursor, position.reach_bytes(4 * GIB)) == (0, GIB)
    assert [position.is_behind(number) for number in range(4)] == [False, False, True, False]


@pytest.mark.parametrize("rate", ["50MB/s", "50 mb", 50_000_000])
def test_a_cap_as_people_write_it(rate):
    assert StorageConfig(mounts={"/mnt/nas/": {"bandwidth": rate}}).mounts["/mnt/nas"].bandwidth == 50_000_000
