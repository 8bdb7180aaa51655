"""The last day of the box: its memory, its finished jobs and its swaps.

A sample of memory spans about a minute and keeps its tightest moment, since a short peak is what the owner looks for.
Each begins where the last one ended, unless the daemon was down or frozen in between.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from math import inf

from hostd.api import views
from hostd.core.claims import HOST
from hostd.core.clock import Clock
from hostd.core.ledger import Ledger
from hostd.core.swaps import Swap
from hostd.core.units import GIB
from hostd.errors import HostdError
from hostd.replies import History, MemorySample
from hostd.store.database import Store
from hostd.store.marks import job_marks
from hostd.store.samples import KEPT_S, last_sampled_at, samples_of_the_day, save_sample

_LOOK_GAP_S = 2.0
_SAMPLE_S = 60.0
_SHORTEST_OUTAGE_S = 10.0  # a reload takes less, and leaves no gap
_NOTABLE_PEAK_BYTES = GIB


class BoxHistory:
    def __init__(
        self, store: Store, ledger: Callable[[], Ledger], swaps: Callable[[], list[Swap]], clock: Clock
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._swaps = swaps
        self._clock = clock
        self._open: MemorySample | None = None  # the one that is still growing
        self._saved_room_bytes = inf

    def read(self) -> History:
        now = self._clock.time()
        samples = samples_of_the_day(self._store, now)
        if self._open:
            samples = [*(each for each in samples if each["since"] != self._open["since"]), self._open]
        swaps = [views.swap(each) for each in self._swaps() if each.at > now - KEPT_S]
        return History(samples=samples, marks=job_marks(self._store, now - KEPT_S, now), swaps=swaps)

    async def run(self) -> None:
        try:
            while True:
                self._look()
                await asyncio.sleep(_LOOK_GAP_S)
        except asyncio.CancelledError:  # by a stop or a reload
            self._look()
            self._save()
            raise

    def _look(self) -> None:
        seen, earlier = _sample(self._ledger(), self._clock.time()), self._open
        looked_at = earlier["until"] if earlier else last_sampled_at(self._store)
        if looked_at is None or not 0 <= seen["at"] - looked_at < _SHORTEST_OUTAGE_S:
            self._save()
            self._open = seen
        elif earlier is None or looked_at - earlier["since"] >= _SAMPLE_S:
            self._save()
            self._open = seen | {"since": looked_at}
        else:
            self._open = min(earlier, seen, key=_room_bytes) | {"since": earlier["since"], "until": seen["at"]}
        # A peak is saved at once, because the daemon may be killed, or the box freeze, before its minute is over.
        if _room_bytes(self._open) < self._saved_room_bytes - _NOTABLE_PEAK_BYTES:
            self._save()

    def _save(self) -> None:
        if self._open:
            self._saved_room_bytes = _room_bytes(self._open)
            with suppress(HostdError):  # a full disk leaves a gap in the chart, and no more
                save_sample(self._store, self._open)


def _room_bytes(sample: MemorySample) -> float:
    """Any reading is tighter than a missing one."""
    return inf if sample["available_bytes"] is None else sample["available_bytes"] - sample["promised_bytes"]


def _sample(ledger: Ledger, now: float) -> MemorySample:
    figures = views.pool_figures(ledger.pools[HOST], ledger)
    return MemorySample(
        at=now,
        since=now,
        until=now,
        available_bytes=figures["available_bytes"],
        grantable_bytes=figures["grantable_bytes"],
        promised_bytes=figures["promised_bytes"],
        services_bytes=figures["services_bytes"],
        leases_bytes=figures["leases_bytes"],
    )
