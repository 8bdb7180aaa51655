"""Keeping MemFree up while a server starts: real files and page cache, on a GB10 whose memory is declared."""

import pytest

from hostd.core.units import GIB
from tests.support.box import until
from tests.support.models import cached_mib, move_to_hub_cache, write_model
from tests.support.servers import StandInVllm


def warm(files):
    for file in files:
        file.read_bytes()


@pytest.mark.long
@pytest.mark.parametrize("where", ["the hub cache", "a running server's command line"])
def test_models_that_nobody_named_to_hostd_are_evicted_all_through_a_start(box, paper, shards, where):
    box.env["HF_HUB_CACHE"] = str(box.folder / "hub")
    unknown = write_model(box.folder / "unknown", 1, 8)
    if where == "the hub cache":
        snapshot = move_to_hub_cache(box.folder / "m", box.folder / "hub", "org/m")
        shards = [(snapshot / each.name).resolve() for each in shards]
    else:
        (box.folder / "model").symlink_to("m")
        StandInVllm(box, "--gpu-memory-utilization", "0.1").replay(share="0.1")
    box.start(storage={"drop_caches": ["touch", str(box.folder / "dropped")]} if where != "the hub cache" else {})
    paper.use_outside(60 * GIB)
    chat = paper.vllm(0.5)
    chat.set("hold start")
    box.spawn(chat.command, env=box.env | chat.env)
    warm(unknown)
    for _ in range(3):
        warm(shards)
        until(lambda: not any(cached_mib(shards)))
    assert (cached_mib(unknown), (box.folder / "dropped").exists()) == ([8], False)
