"""One load's reads, on a real file."""

from contextlib import closing
from multiprocessing.connection import wait
from types import SimpleNamespace

from hostd.core.units import MIB
from hostd.models.reader.links import Links
from hostd.models.reader.open_files import OpenFiles
from hostd.models.reader.prefetch import Prefetch


def test_the_bell_asks_for_more_pieces_so_the_streams_do_not_wait_for_the_next_look(tmp_path):
    path, user = tmp_path / "model.bin", SimpleNamespace(is_prefetching=True)
    with path.open("wb") as sparse:
        sparse.truncate(64 * MIB)
    open_files = OpenFiles(Links({str(tmp_path.resolve()): {"streams": 1, "bandwidth": None}}))
    file = open_files.take(str(path), user)
    with closing(Prefetch([file])) as prefetch:
        while prefetch.arrived_bytes < 32 * MIB:  # one stream is given two pieces of 8 MiB at a time
            prefetch.advance(0, file.size_bytes)
            assert wait([prefetch.bell], timeout=30)
            prefetch.collect()
    open_files.give_back(file, user)
