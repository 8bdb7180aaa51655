import re
import subprocess
from functools import partial
from pathlib import Path

import pytest

from tests.support.box import HOSTD, python
from tests.support.models import cached_mib, write_model

_STEPPING_LOADER = """
import mmap, os, sys
held = {}
print(flush=True)
for line in sys.stdin:
    verb, number, mib = line.split()
    path, length = sys.argv[1 + int(number)], int(mib) << 20
    if verb == "map":
        with open(path, "rb") as file:
            mapped = held.get(path) or held.setdefault(path, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        mapped[: length : mmap.PAGESIZE]
    elif verb == "read":
        file = held.get(path) or held.setdefault(path, open(path, "rb", buffering=0))
        while file.tell() < length and file.read(1 << 20):
            pass
    elif verb == "direct":
        held[path] = os.open(path, os.O_RDONLY | os.O_DIRECT)
    else:
        held.pop(path).close()
    print(flush=True)
"""


class SteppingLoader:
    """A real process that goes through the shards only as far as it is told."""

    def __init__(self, box, shards, prefix):
        command = [*prefix, *python(_STEPPING_LOADER), *shards]
        self.process = box.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout.readline() == "\n"

    def do(self, verb, number, mib=0):
        print(verb, number, mib, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "\n"

    def end(self):
        self.process.communicate()


@pytest.fixture
def loader(box):
    def start(shards, *options, prefix=None):
        through_hostd = [HOSTD, "run", "--memory", "64MiB", "--model", shards[0].parent, *options, "--"]
        return SteppingLoader(box, shards, through_hostd if prefix is None else prefix)

    return start


_RECLAIMED_BEFORE = pytest.StashKey[int]()


def reclaimed_pages():
    """Cached pages that the kernel has taken back of its own accord. Those that hostd drops are not among them."""
    return int(re.search(r"pgsteal_file (\d+)", Path("/proc/vmstat").read_text())[1])


def was_disturbed(test, _failure):
    return _RECLAIMED_BEFORE in test.stash and reclaimed_pages() > test.stash[_RECLAIMED_BEFORE]


def pytest_collection_modifyitems(items):
    """Some virtual machines reclaim cold pages with memory to spare, which spoils an exact count of the cache."""
    for test in items:
        if "shards" in test.fixturenames:
            test.add_marker(pytest.mark.flaky(reruns=3, condition=partial(was_disturbed, test)))


@pytest.fixture
def shards(box, request):
    """Four cold shards of 32 MiB."""
    request.node.stash[_RECLAIMED_BEFORE] = reclaimed_pages()
    files = write_model(box.folder / "m", 4, 32)
    if any(cached_mib(files)):
        pytest.skip("the temporary folder is in memory, so nothing there is ever cold")
    return files
