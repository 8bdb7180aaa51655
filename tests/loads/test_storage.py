"""The daemon's interface to model files, with its real reader process and a ledger on paper."""

import asyncio
import os
import signal

import pytest

from hostd._paths import StateDir
from hostd.config.storage import StorageConfig
from hostd.core.loads import Readahead
from hostd.core.units import MIB
from hostd.errors import HostdError
from hostd.machine import procfs
from hostd.models.model import ModelQuery
from hostd.models.readahead.storage import Storage
from tests.support.models import cached_mib, write_model
from tests.support.world import World


def with_storage(folder, scenario, **config):
    async def run():
        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            await scenario(Storage(StorageConfig(**config), StateDir(folder), tasks, lambda: World().ledger))
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    asyncio.run(run())


def test_relief_stops_prefetching_and_only_the_owners_command_goes_beyond_known_files(box, shards):
    listed = write_model(box.folder / "listed/m", 1, 8)
    listed[0].read_bytes()

    async def scenario(storage):
        load = storage.read_ahead([*map(str, shards), "/gone.safetensors"], Readahead(), list)
        while load.record.prefetched_bytes < 128 * MIB:
            await asyncio.sleep(0.02)
        assert await storage.make_free(MIB) == 0
        assert round(await storage.relieve() / MIB) == 8  # the load has dropped its own
        assert (load.record.state, "/gone.safetensors" in load.record.problem) == ("done", True)
        assert not (box.folder / "dropped").exists()
        await storage.make_free(2**60)

    command = ["touch", str(box.folder / "dropped")]
    with_storage(box.folder, scenario, model_folders=[str(box.folder / "listed")], drop_caches=command)
    assert cached_mib([*shards, *listed]) == [0] * 5
    assert (box.folder / "dropped").exists()


def test_a_killed_reader_ends_its_loads_with_a_reason_and_is_replaced(box, shards):
    async def scenario(storage):
        query = ModelQuery(str(box.folder / "m"))
        load = storage.read_ahead((await storage.find(query)).files, Readahead(), list)
        children = procfs.read("self", f"task/{os.getpid()}/children").split()
        [reader] = [int(pid) for pid in children if str(box.folder) in procfs.command_line(int(pid))]
        os.kill(reader, signal.SIGKILL)
        with pytest.raises(HostdError, match="reader process ended"):
            await storage.find(query)
        assert "reader process ended" in (await load.stop()).problem
        assert len((await storage.find(query)).files) == 4

    with_storage(box.folder, scenario)
