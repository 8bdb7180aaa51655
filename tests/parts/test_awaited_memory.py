"""How much of what ended jobs and servers held is taken to be on its way back."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from hostd.core.claims import HOST
from hostd.core.units import GIB
from hostd.daemon.monitor.late_memory import LateMemory
from tests.support.world import World, host


class Watched(World):
    def __init__(self):
        super().__init__(total_gib=200, others=9)
        self._now = 0
        self._late = LateMemory(SimpleNamespace(monotonic=lambda: self._now))

    def run(self, name, gib, **claim):
        assert self.ask(name, gib, **claim)
        self.use(name, gib)

    def end_late(self, name):
        self.others += self.used[name][HOST] // GIB
        self.end(name)

    def late_gib(self, at, ledger=None):
        """Take a reading."""
        self._now, ledger = at, ledger or self.ledger
        self._late.review(ledger)
        return self._late.missing_from(ledger)[HOST] / GIB


@pytest.fixture
def world():
    return Watched()


def test_memory_is_awaited_for_15_s_and_less_of_it_as_it_returns(world):
    world.run("train", 44)
    assert world.late_gib(at=0) == 0
    world.end_late("train")
    assert world.late_gib(at=1) == 44
    world.others -= 14
    assert [world.late_gib(at) for at in (2, 15, 16)] == [30, 30, 0]


@pytest.mark.parametrize("returned_gib", [0, 44])
def test_a_second_job_has_15_s_of_its_own(world, returned_gib):
    world.run("first", 44)
    world.run("second", 30)
    world.late_gib(at=0)
    world.end_late("first")
    world.late_gib(at=1)
    world.end_late("second")
    assert world.late_gib(at=10) == 74
    world.others -= returned_gib
    assert [world.late_gib(at) for at in (11, 17, 25)] == [74 - returned_gib, 30, 0]


def test_a_servers_memory_is_awaited_as_it_shrinks_and_as_it_ends(world):
    world.serve("chat", used=70)
    world.late_gib(at=0)
    world.serve("chat", used=5)
    world.others += 65
    assert world.late_gib(at=1) == 65
    del world.services["chat"]
    world.others += 5
    assert [world.late_gib(at) for at in (2, 17)] == [70, 0]


def test_a_silent_gpu_driver_is_not_taken_for_the_end_of_a_server(world):
    world.serve("chat", used=70)
    world.late_gib(at=0)
    unseen = replace(world.services["chat"], used=host(1), is_whole=False)
    assert world.late_gib(1, replace(world.ledger, services=(unseen,))) == 0


def test_a_nested_lease_is_counted_once(world):
    world.run("train", 20)
    world.run("step", 20, inside="train")
    world.late_gib(at=0)
    world.end("step")
    world.end_late("train")
    world.others += 20
    assert world.late_gib(at=1) == 20


def test_what_a_service_took_for_a_job_stays_the_services(world):
    world.run("train", 20)
    world.serve("comfy", used=30)
    image = replace(world.leases["train"], id="image", service="comfy")

    def with_image_job():
        return replace(world.ledger, leases=world.leases | {"image": image}, used=world.used | {"image": host(30)})

    world.late_gib(0, with_image_job())
    world.end_late("train")
    assert world.late_gib(1, with_image_job()) == 20
    world.others -= 20
    assert world.late_gib(at=2) == 0


def test_a_failed_reading_is_not_taken_for_the_end_of_a_job(world):
    world.run("train", 44)
    world.late_gib(at=0)
    unread = replace(world.ledger, pools={HOST: replace(world.ledger.pools[HOST], available_bytes=None)}, used={})
    world.late_gib(1, unread)
    world.others += 20
    assert world.late_gib(at=2) == 0
