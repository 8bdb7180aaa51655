"""How far a loader has come through a model's files, from what was seen of it. Pure."""

from collections.abc import Sequence

from hostd.core.units import GIB, MIB
from hostd.models.reader.loader import Sight

_EVIDENCE_BYTES = 8 * MIB  # more than a look at a header touches
_SETTLED_S = 0.5  # longer than a look at a header takes
_UNSEEN_BYTES = 128 * MIB  # what a loader can take in between two looks
_FASTEST_BYTES_PER_S = 8 * GIB
_NEARLY_ALL = 0.99


class LoaderPosition:
    def __init__(self, sizes: Sequence[int]) -> None:
        self.cursor = 0  # the file that it is in, or will take next
        self.held: frozenset[int] = frozenset()
        self.is_in_order = True
        self.has_begun = False
        self._sizes = sizes
        self._mapped = [0] * len(sizes)
        self._read = [0] * len(sizes)
        self._grown_bytes = 0  # since it came to this file: a single huge read shows only here until it returns
        self._is_hidden = False
        self._opened: set[int] = set()
        self._held_since: dict[int, float] = {}
        self._perhaps_whole: set[int] = set()
        self._settled: set[int] = set()

    def update(self, sight: Sight, now: float) -> bool:
        """Take in one look, and return whether the loader has moved."""
        before = (self.cursor, self.held, sum(self._mapped), sum(self._read))
        self.held, self._is_hidden = sight.held, sight.is_hidden
        self._opened |= sight.opened | sight.held
        for index in self._held_since.keys() - sight.held:
            unseen_bytes = min(_UNSEEN_BYTES, (now - self._held_since[index]) * _FASTEST_BYTES_PER_S)
            if self._touched(index) + unseen_bytes >= self._sizes[index]:
                self._perhaps_whole.add(index)
        self._held_since = {index: self._held_since.get(index, now) for index in sight.held}
        self._share_out(sight)
        self._grown_bytes += sight.grown_bytes
        self._move(now)
        return before != (self.cursor, self.held, sum(self._mapped), sum(self._read))

    @property
    def is_at_end(self) -> bool:
        last = len(self._sizes) - 1
        return self.is_in_order and (self.cursor > last or self._is_through(last))

    def reach_bytes(self, window_bytes: int) -> int:
        """Return how far to read ahead, from the start of the file that the loader is in."""
        if self.cursor == len(self._sizes):
            return 0
        size_bytes, is_inside = self._sizes[self.cursor], self.cursor in self.held
        seen_bytes = max(self._touched(self.cursor), self._grown_bytes if is_inside else 0)
        # A hidden loader that reads straight to the GPU shows nothing, so it is owed all of its present file.
        is_unseen = self._is_hidden and is_inside and not self._has_evidence(self.cursor)
        reach_bytes = max(min(seen_bytes, size_bytes) + window_bytes, size_bytes if is_unseen else 0)
        return reach_bytes if self.is_in_order else min(reach_bytes, size_bytes)

    def is_behind(self, index: int) -> bool:
        """Whether the loader has done with a file, or has gone past it."""
        if index in self.held:
            return index < self.cursor and self._read[index] >= self._sizes[index] * _NEARLY_ALL
        return index < self.cursor or (index > self.cursor and self.was_used(index))

    def was_used(self, index: int) -> bool:
        return 2 * self._touched(index) >= self._sizes[index] or index in self._settled

    def used_bytes(self, index: int) -> int:
        """A file that was closed gets the benefit of the doubt, since its last bytes are never seen."""
        size_bytes, touched_bytes = self._sizes[index], self._touched(index)
        if index in self.held:
            return size_bytes if self._is_through(index) else touched_bytes
        slipped_by = index in self._opened and index < self.cursor and size_bytes <= _UNSEEN_BYTES
        is_whole = self.was_used(index) or index in self._perhaps_whole or slipped_by
        return size_bytes if is_whole else touched_bytes

    def _touched(self, index: int) -> int:
        return max(self._mapped[index], self._read[index])

    def _is_through(self, index: int) -> bool:
        return self._touched(index) >= self._sizes[index] * _NEARLY_ALL

    def _has_evidence(self, index: int) -> bool:
        return self._touched(index) >= min(_EVIDENCE_BYTES, self._sizes[index] // 2)

    def _share_out(self, sight: Sight) -> None:
        """Figures come for the whole process. Put them down to the files that it holds, first to last."""
        mapped_bytes, read_bytes = sight.mapped_bytes, sight.read_bytes
        for index in sorted(sight.held):
            size_bytes = self._sizes[index]
            mapped_here, read_here = min(mapped_bytes, size_bytes), min(read_bytes, size_bytes - self._read[index])
            self._mapped[index] = max(self._mapped[index], mapped_here)
            self._read[index] += read_here
            mapped_bytes, read_bytes = mapped_bytes - mapped_here, read_bytes - read_here

    def _move(self, now: float) -> None:
        unfinished = (index for index in sorted(self.held) if not self._is_through(index))
        index = next(unfinished, max(self.held, default=None))
        if index is None:
            is_done_here = self.cursor < len(self._sizes) and self.was_used(self.cursor)
            index = self.cursor + is_done_here
        elif not self._has_evidence(index):
            if now - self._held_since[index] < _SETTLED_S:
                return
            if self._is_hidden:
                self._settled.add(index)
        self.has_begun |= bool(self.held)
        if index != self.cursor:
            has_gone_back = index < self.cursor and not self.was_used(index)
            self.is_in_order &= not (has_gone_back and any(map(self.was_used, range(index, len(self._sizes)))))
            self.cursor, self._grown_bytes = index, 0
