"""Keeping the last minutes of frames in memory, and having them written when `Pace` says so."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from hostd import replies
from hostd.core.claims import HOST
from hostd.core.clock import Clock
from hostd.core.ledger import Ledger
from hostd.daemon.black_box.freezes import freeze_in, warning_about
from hostd.daemon.black_box.pace import Pace
from hostd.daemon.black_box.tape import Frame, Holding, Recording, Tape
from hostd.daemon.events import Events
from hostd.daemon.monitor.monitor import Monitor
from hostd.daemon.monitor.other_programs import notable_bytes
from hostd.daemon.monitor.reading import Reading
from hostd.machine import procfs
from hostd.machine.meminfo import Meminfo
from hostd.machine.threads import in_daemon_thread
from hostd.store.database import Store

_log = logging.getLogger(__name__)

_NOTE = "last freeze"
_TIGHT_LOOK_S, _CALM_LOOK_S = 0.25, 1.0
_KEPT_S = 300.0
_FRAME_GAP_S = 10.0
_DENSE_FRAMES = 16  # the latest are kept however close together they are
_HOLDERS_KEPT = 12
_LONGEST_NAME = 60


@dataclass
class Recorder:
    _tape: Tape
    _store: Store
    _monitor: Monitor
    _read_again: Callable[[], Awaitable[None]]  # it waits only a moment, since a reading can hang as memory runs out
    _meminfo: Callable[[], Meminfo]  # read afresh, and cheaply
    _events: Events
    _clock: Clock
    last_freeze: replies.Freeze | None = None
    _frames: list[Frame] = field(default_factory=list)
    _number: int = 0

    def begin(self) -> None:
        """Take in what the last daemon left, before any of it is written over."""
        earlier, now = self._tape.read(), self._clock.time()
        if earlier:
            self._number = earlier.number
            self._frames = earlier.frames if earlier.boot_id == procfs.boot_id() else []
        self.last_freeze = cast(replies.Freeze | None, self._store.note(_NOTE, dict[str, Any]))
        freeze = freeze_in(earlier, procfs.boot_id(), now)
        if freeze and not (self.last_freeze and self.last_freeze["at"] == freeze["at"]):
            self.last_freeze = freeze
            self._store.save_note(_NOTE, freeze)
            _log.warning("%s", warning_about(freeze, now))
            self._events.freeze.publish(freeze)

    async def run(self) -> None:
        host = self._monitor.ledger().pools[HOST]
        pace = Pace(host.floor_bytes, notable_bytes(host.total_bytes))
        while True:
            now = self._clock.monotonic()
            is_due = pace.is_due(now, self._meminfo().available_bytes or 0)
            if is_due and pace.is_falling:
                await self._read_again()
            if is_due or now - self._frames[-1].uptime_s >= _FRAME_GAP_S:
                self._add_frame(is_tight=pace.is_tight)
            if is_due:
                await in_daemon_thread(partial(self._tape.write, self._next_recording(is_closed=False)))
            await asyncio.sleep(_TIGHT_LOOK_S if pace.is_tight else _CALM_LOOK_S)

    def close(self) -> None:
        """Record that the daemon stopped in good order, so that the next boot is not taken for one after a freeze."""
        if self._frames:
            with suppress(OSError):
                self._tape.write(self._next_recording(is_closed=True))

    def _add_frame(self, *, is_tight: bool) -> None:
        meminfo, now = self._meminfo(), self._clock.monotonic()
        used_bytes: Counter[tuple[str, str, str | None]] = Counter()
        for each in _holdings(self._monitor.ledger(), self._monitor.reading, meminfo):
            used_bytes[each.kind, each.name[:_LONGEST_NAME], each.job_id] += each.used_bytes
        holders = [Holding(*key, size) for key, size in (+used_bytes).most_common(_HOLDERS_KEPT)]
        frame = Frame(self._clock.time(), now, meminfo.available_bytes or 0, meminfo.free_bytes, is_tight, holders)
        frames = [each for each in (*self._frames, frame) if now - each.uptime_s <= _KEPT_S]
        sparse = {each.uptime_s // _FRAME_GAP_S: each for each in reversed(frames[:-_DENSE_FRAMES])}
        self._frames = [*reversed(sparse.values()), *frames[-_DENSE_FRAMES:]]

    def _next_recording(self, *, is_closed: bool) -> Recording:
        self._number += 1
        total_bytes = self._monitor.reading.meminfo.total_bytes
        return Recording(self._number, procfs.boot_id(), total_bytes, self._frames, is_closed)


def _holdings(ledger: Ledger, reading: Reading, meminfo: Meminfo) -> Iterator[Holding]:
    for account in ledger.accounts:
        lease = account.leases[0] if account.leases else None
        if lease is None:
            yield Holding("service", account.name, None, account.used[HOST])
        elif not lease.service:  # else it stands for a service's use, which is listed already
            used = account.used | ledger.last_seen.get(lease.id, Counter())  # no smaller for a reading that hangs
            yield Holding("job" if lease.job_id else "lease", lease.name, lease.job_id, used[HOST])
    for engine, usage in reading.orphans.items():
        yield Holding("other", engine.command[0], None, usage.amounts[HOST])
    for name, size in reading.other_programs.items():
        yield Holding("other", name, None, size)
    yield Holding("other", "shared memory and tmpfs", None, meminfo.shared_bytes)
