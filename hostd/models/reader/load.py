"""One load, in a thread of its own: watch the loader, stay a window ahead of it, and drop what is behind it."""

import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ALL_COMPLETED
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from multiprocessing.connection import wait as wait_for_readable

from hostd.core.loads import LoadRecord, Readahead
from hostd.models.readahead.windows import DIRECT_IO, LEAST_WINDOW_BYTES, Tunings, Window, choose_window
from hostd.models.reader.links import STALLED_AFTER_S
from hostd.models.reader.loader import Loader
from hostd.models.reader.loader_position import LoaderPosition
from hostd.models.reader.open_files import PIECE_BYTES, ModelFile, OpenFiles
from hostd.models.reader.prefetch import Prefetch
from hostd.models.reader.record import Figures

_LOOK_GAP_S = 0.02
_LONGEST_LOOK_GAP_S = 0.25
_REST_RATIO = 5  # rest this many times as long as a look took
_LAST_READS_S = 0.3
# A server keeps running after its load, so a load is also over once the loader has been still for this long.
_STILL_AT_THE_END_S, _STILL_ON_THE_WAY_S, _STILL_BEFORE_THE_START_S = 1.0, 120.0, 1800.0


class Load:
    def __init__(self, paths: Sequence[str], readahead: Readahead, *, drops_behind: bool) -> None:
        self.roots: Sequence[int] = ()
        self.room_bytes: int | None = None  # the most that memory allows its window; None for any
        self._stop_bell, self._stop_cord = socket.socketpair()
        self._is_stopping = False
        self._paths = paths
        self._readahead = readahead
        self._drops_behind = drops_behind and readahead.pattern == "sequential" and not readahead.only_warms
        self._files: list[ModelFile] = []
        self._position = LoaderPosition([])
        self._window = Window(0, "")
        self._dropped: set[tuple[int, bool]] = set()
        self._started_at = self._moved_at = self._seen_at = time.monotonic()
        self._record = LoadRecord()
        self._problem: str | None = None
        self._is_over = False

    def stop(self) -> None:
        self._is_stopping = True
        self._stop_cord.close()

    @property
    def is_prefetching(self) -> bool:
        return not (self._is_over or self._is_stopping) and self.room_bytes != 0

    def wants(self, file: ModelFile) -> bool:
        position = self._position
        is_behind = position.has_begun and position.is_behind(self._files.index(file))
        return not (self._is_over or is_behind)

    def record(self) -> LoadRecord:
        """For any thread, since this load's own may be stuck."""
        silent = [file.link.name for file in self._files if file.link.is_stalled]
        if self._record.state == "done" or not (silent or time.monotonic() - self._seen_at > STALLED_AFTER_S):
            return self._record
        where = silent[0] if silent else self._record.mount or self._paths[0]
        return replace(self._record, state="stalled", problem=f"{where} does not answer")

    def run(
        self, open_files: OpenFiles, tunings: Tunings, on_open: Callable[[list[str]], None], on_end: Callable[[], None]
    ) -> None:
        with self._stop_bell, self._stop_cord, ExitStack() as held:
            try:
                self._open(open_files, held)
                on_open([file.path for file in self._files])
                if self._files:
                    self._follow(tunings, held)
            except OSError as error:
                self._problem = f"cannot follow the load of {self._paths[0]}: {error.strerror}"
            finally:
                self._is_over = True
                self._record = replace(self._record, state="done", problem=self._problem)
                on_end()  # before the files are closed, which can block

    def _open(self, open_files: OpenFiles, held: ExitStack) -> None:
        for path in self._paths:
            try:
                file = open_files.take(path, self)
            except OSError as error:
                self._problem = f"cannot read {path}: {error.strerror}"
                continue
            if file not in self._files:
                self._files.append(file)
                held.callback(open_files.give_back, file, self)
            self._seen_at = time.monotonic()

    def _follow(self, tunings: Tunings, held: ExitStack) -> None:
        loader = (
            None if self._readahead.only_warms else held.enter_context(closing(Loader(self._files, self._started_at)))
        )
        self._position = LoaderPosition([file.size_bytes for file in self._files])
        prefetch = held.enter_context(closing(Prefetch(self._files)))
        figures = Figures(self._files, None if loader is None else self._position, prefetch)
        self._window = choose_window(self._readahead, self._files[0].link.mount, self._files[0].format, tunings)
        while not self._is_over:
            is_last_look, self._seen_at = self._is_stopping, time.monotonic()
            prefetch.collect()
            gap_s = self._warm(prefetch) if loader is None else self._keep_ahead(loader, prefetch)
            self._is_over |= is_last_look
            self._problem = self._problem or prefetch.problem
            self._note(figures, loader)
            if loader is None:
                prefetch.wait(gap_s)
            elif not self._is_over:
                wait_for_readable([loader.bell, prefetch.bell, self._stop_bell], gap_s)
        prefetch.wait(_LAST_READS_S, ALL_COMPLETED)
        if self._drops_behind:
            for index in set(range(len(self._files))) - self._position.held:
                self._drop(index)

    def _warm(self, prefetch: Prefetch) -> float:
        """With no loader, the window bounds how much is on its way at once."""
        if self.is_prefetching:
            prefetch.advance(0, prefetch.arrived_bytes + max(self._window.size_bytes, PIECE_BYTES))
        else:
            wait_for_readable([self._stop_bell], _LONGEST_LOOK_GAP_S)
        self._moved_at = time.monotonic()
        self._is_over = prefetch.is_complete or prefetch.problem is not None
        return _LONGEST_LOOK_GAP_S

    def _keep_ahead(self, loader: Loader, prefetch: Prefetch) -> float:
        position, cpu_before_s = self._position, time.thread_time()
        sight = loader.look(self.roots)
        now, look_s = time.monotonic(), time.thread_time() - cpu_before_s
        if position.update(sight, now):
            self._moved_at = now
        if sight.is_direct:
            self._window = DIRECT_IO
        for index in range(len(self._files)) if self._drops_behind else ():
            # Once when it is passed and once when it has been used, so a loader that goes back and forth cannot thrash.
            if position.is_behind(index) and (key := (index, position.was_used(index))) not in self._dropped:
                self._dropped.add(key)
                self._drop(index)
                prefetch.start_again(index)
        if self.is_prefetching and (window_bytes := self._window_bytes()):
            # The kernel reads a little ahead of each read, so leave it a piece.
            prefetch.advance(position.cursor, position.reach_bytes(window_bytes - PIECE_BYTES))
        # The rest bounds what looking costs, but must not leave the disk idle.
        wait_for_readable([prefetch.bell], min(look_s * _REST_RATIO, _LONGEST_LOOK_GAP_S))
        still_s = now - self._moved_at
        patience_s = _STILL_ON_THE_WAY_S if position.has_begun else _STILL_BEFORE_THE_START_S
        self._is_over = not prefetch.is_busy and still_s > (_STILL_AT_THE_END_S if position.is_at_end else patience_s)
        return min(_LONGEST_LOOK_GAP_S, max(_LOOK_GAP_S, 0 if prefetch.is_busy else still_s / 100))

    def _window_bytes(self) -> int:
        if not self._window.size_bytes or self.room_bytes == 0:
            return 0
        return max(LEAST_WINDOW_BYTES, min(self._window.size_bytes, self.room_bytes or self._window.size_bytes))

    def _drop(self, index: int) -> None:
        """Of the loads that share a file, the last to leave it drops it."""
        file = self._files[index]
        if not any(user.wants(file) for user in file.users if user is not self):
            with suppress(OSError):
                file.drop()
        self._seen_at = time.monotonic()

    def _note(self, figures: Figures, loader: Loader | None) -> None:
        window_bytes, basis = self._window_bytes(), self._window.basis
        if window_bytes < self._window.size_bytes:
            basis += ", and less while memory is short"
        ended_at = self._moved_at if self._is_over and self._position.is_at_end else time.monotonic()
        self._record = figures.record(
            LoadRecord(
                mount=self._files[0].link.name,
                window_bytes=window_bytes,
                window_basis=basis,
                major_faults=loader.major_faults if loader else 0,
                duration_s=round(ended_at - self._started_at, 3),
                problem=self._problem,
            )
        )
