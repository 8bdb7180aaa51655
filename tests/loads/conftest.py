import subprocess

import pytest

from tests.support.box import HOSTD, python
from tests.support.models import cached_mib, write_model

_STEPPING_LOADER = """
import mmap, os, sys
held = {}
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

    def do(self, verb, number, mib=0):
        print(verb, number, mib, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "\n"

    def end(self):
        self.process.communicate()


@pytest.fixture
def loader(box):
    def start(shards, *options, prefix=None):
        through_hostd = [HOSTD, "run", "--memory", "64MiB", "--model", shards[0].parent, *options, "--"]
        started = SteppingLoader(box, shards, through_hostd if prefix is None else prefix)
        started.do("read", 0)  # so that it is known to run
        started.do("close", 0)
        return started

    return start


@pytest.fixture
def shards(box):
    """Four cold shards of 32 MiB."""
    files = write_model(box.folder / "m", 4, 32)
    if any(cached_mib(files)):
        pytest.skip("the temporary folder is in memory, so nothing there is ever cold")
    return files
