import os
import subprocess
import sys

import pytest

from hostd.config import Config
from hostd.core.leases import Container, ProcessId
from hostd.core.units import GIB, KIB, MIB
from hostd.daemon.monitor.ledger import balance
from hostd.daemon.monitor.reading import Reading
from hostd.machine.gpus.nvidia.probe import shares_host_memory
from hostd.machine.gpus.protocol import Gpu, GpuReading
from hostd.machine.meminfo import parse_meminfo
from hostd.machine.processes import Process, ProcessTable
from hostd.machine.procfs import container_in
from tests.support.box import python

GB10_TOTAL_BYTES = 127600816 * KIB
CONTAINER_ID = "3f" * 32


@pytest.mark.parametrize("total_bytes", [None, 0, GB10_TOTAL_BYTES, GB10_TOTAL_BYTES - 100 * MIB])
def test_each_way_that_a_gb10_reports_its_memory_means_unified(total_bytes):
    assert shares_host_memory("NVIDIA Graphics Device", total_bytes, GB10_TOTAL_BYTES)


def test_a_24_gib_card_in_a_24_gib_pc_is_not_unified():
    assert not shares_host_memory("NVIDIA GeForce RTX 4090", 24564 * MIB, 24681188 * KIB)


def test_pages_that_the_driver_keeps_are_unexplained_unless_a_process_has_them():
    meminfo = parse_meminfo(
        b"MemTotal: 127600816 kB\nMemFree: 3139656 kB\nMemAvailable: 40174336 kB\nCached: 37694160 kB\n"
        b"AnonPages: 1712244 kB\nShmem: 3028 kB\nKReclaimable: 477572 kB\nSUnreclaim: 520360 kB\nSwapFree: 9 kB\n"
    )

    def unexplained_bytes(process_bytes):
        gpus = GpuReading((Gpu(0, "NVIDIA GB10", None, None, is_unified=True, process_bytes=process_bytes),))
        return balance(Config(), Reading(meminfo, gpus), {}, [], now=0).pools["host"].unexplained_bytes

    assert unexplained_bytes({}) == 84056824 * KIB
    assert unexplained_bytes({7: 80 * GIB}) == 84056824 * KIB - 80 * GIB
    assert unexplained_bytes(None) is None


@pytest.mark.parametrize(
    "cgroups", [f"0::/system.slice/docker-{CONTAINER_ID}.scope\n", f"5:cpu:/\n4:memory:/docker/{CONTAINER_ID}\n"]
)
def test_a_container_is_known_under_either_cgroup_driver(cgroups):
    assert container_in(cgroups.encode()) == CONTAINER_ID
    assert container_in(b"0::/user.slice/user-1000.slice/session-3.scope\n") is None


def test_a_container_includes_what_was_execed_into_it():
    rows = [(10, 5, CONTAINER_ID), (11, 10, CONTAINER_ID), (20, 5, CONTAINER_ID), (30, 5, None)]
    table = ProcessTable(Process(ProcessId("", pid, 0), parent, (), container) for pid, parent, container in rows)
    assert table.in_container(Container(CONTAINER_ID, ProcessId("", 10, 0))) == {10, 11, 20}
    assert table.in_container(Container(CONTAINER_ID, ProcessId("", 20, 0), exec_session=20)) == {20}


def test_a_process_is_known_by_its_command_until_it_has_finished_exiting(monkeypatch):
    monkeypatch.setattr("hostd.machine.procfs.age_s", lambda _: 0)  # so that each refresh reads it again
    command, table = python(f"held = b'x' * {256 * MIB}; print(flush=True); input()"), ProcessTable()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        table.refresh()
        process.kill()
        while seen := table.get(process.pid):
            assert seen.command == tuple(command)
            table.refresh()


def test_the_nvml_helper_ends_quietly_when_its_daemon_has_died():
    unread, output = os.pipe()
    os.close(unread)
    command = [sys.executable, "-m", "hostd.machine.gpus.nvidia.helper"]
    ended = subprocess.run(command, input=b"\n", stdout=output, stderr=subprocess.PIPE)
    os.close(output)
    assert ended.stderr == b""
