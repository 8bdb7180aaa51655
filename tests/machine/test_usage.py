import subprocess

import pytest

from hostd.core.claims import HOST
from hostd.core.units import MIB
from hostd.machine.gpus.protocol import GpuReading
from hostd.machine.processes import ProcessTable
from hostd.machine.usage import UsageMeter, mapped_weights_bytes
from tests.support.box import python


@pytest.fixture
def tree(box):
    """Run code, and return its processes once `count` of them have reached the end of it."""
    started = []

    def tree(code, count=1):
        script = f"import mmap, os, subprocess, sys\n{code}\nos.write(1, b'.')\nsys.stdin.read()"
        started.append(box.spawn(python(script), stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert started[-1].stdout.read(count) == b"." * count
        table = ProcessTable()
        table.refresh()
        return table.tree(started[-1].pid)

    yield tree
    for process in started:
        process.stdin.close()


def used_mib(pids):
    return UsageMeter().measure(pids, GpuReading(())).amounts[HOST] / MIB


def test_forked_workers_shared_pages_count_once(tree):
    pids = tree("data = b'x' * (200 << 20); os.fork(); os.fork()", count=4)
    assert len(pids) == 4
    assert 200 <= used_mib(pids) < 240


def test_what_forked_workers_allocate_for_themselves_adds_up(tree):
    assert 200 <= used_mib(tree("os.fork(); data = b'x' * (100 << 20)", count=2)) < 240


def test_separate_programs_add_up(tree):
    hold = "import os, sys; data = b'x' * (100 << 20); os.write(1, b'.'); sys.stdin.read()"
    assert 200 <= used_mib(tree(f"[subprocess.Popen({python(hold)}) for _ in 'ab']", count=3)) < 240


@pytest.mark.parametrize(("name", "held_back_mib"), [("model.gguf", 64), ("notes.txt", 0)])
def test_a_mapped_file_is_not_use_but_mapped_weights_are_known(tree, tmp_path, name, held_back_mib):
    (tmp_path / name).write_bytes(bytes(64 * MIB))
    pids = tree(f"f = open('{tmp_path / name}'); m = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ); sum(m[::4096])")
    assert used_mib(pids) < 20
    assert mapped_weights_bytes(pids) == held_back_mib * MIB
