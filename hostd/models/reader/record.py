"""The byte counts in a load's record."""

from collections.abc import Sequence
from dataclasses import replace

from hostd.core.loads import LoadRecord
from hostd.models.reader.loader_position import LoaderPosition
from hostd.models.reader.open_files import ModelFile
from hostd.models.reader.prefetch import Prefetch

_COLD_SHARE, _WARM_SHARE = 0.9, 0.1


class Figures:
    def __init__(self, files: Sequence[ModelFile], position: LoaderPosition | None, prefetch: Prefetch) -> None:
        """Make this before anything is read, since it notes what is cached."""
        self._files = files
        self._position = position
        self._prefetch = prefetch
        self._uncached_shares = [file.survey() for file in files]

    def record(self, so_far: LoadRecord) -> LoadRecord:
        size_bytes = sum(file.size_bytes for file in self._files)
        uncached_bytes = read_bytes = prefetched_bytes = unused_bytes = loaded_bytes = 0.0
        is_known = True
        for index, file in enumerate(self._files):
            fetched_bytes, share = float(self._prefetch.fetched_bytes[index]), self._uncached_shares[index]
            if share is None:  # another user's file: only hostd's own reads can tell, and FUSE does not count those
                told = None if file.link.mount.filesystem.startswith("fuse") else self._prefetch.seems_cold
                share, is_known = float(told is not False), is_known and told is not None
                fetched_bytes *= share
            used_bytes = self._position.used_bytes(index) if self._position else 0
            loaded_bytes += used_bytes
            uncached_bytes += share * file.size_bytes
            read_bytes += max(fetched_bytes, share * used_bytes)
            prefetched_bytes += fetched_bytes
            unused_bytes += max(0, fetched_bytes - used_bytes) if self._position else 0
        loaded_bytes = loaded_bytes if self._position else self._prefetch.arrived_bytes
        is_cold, is_warm = uncached_bytes > size_bytes * _COLD_SHARE, uncached_bytes <= size_bytes * _WARM_SHARE
        return replace(
            so_far,
            cache=("cold" if is_cold else "warm" if is_warm else "partial") if is_known else None,
            size_bytes=size_bytes,
            loaded_bytes=round(loaded_bytes),
            read_bytes=round(read_bytes) if is_known else None,
            prefetched_bytes=round(prefetched_bytes),
            unused_bytes=round(unused_bytes),
            bytes_per_s=round(loaded_bytes / so_far.duration_s) if so_far.duration_s else None,
        )
