"""Sampling the host's memory. Each minute keeps its tightest moment, since a short peak is what the owner looks for."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from hostd.api import views
from hostd.core.claims import HOST
from hostd.core.ledger import Ledger
from hostd.errors import HostdError
from hostd.replies import MemorySample
from hostd.store.database import Store
from hostd.store.samples import samples_of_the_day, save_sample

_LOOK_GAP_S = 2.0
_LOOKS_PER_SAMPLE = 30


class MemoryHistory:
    def __init__(self, store: Store, ledger: Callable[[], Ledger]) -> None:
        self._store = store
        self._ledger = ledger
        self._this_minute: list[MemorySample] = []

    def samples(self) -> list[MemorySample]:
        unsaved = [tightest(self._this_minute)] if self._this_minute else []
        return samples_of_the_day(self._store, time.time()) + unsaved

    def look(self) -> None:
        if len(self._this_minute) == _LOOKS_PER_SAMPLE:
            with suppress(HostdError):  # a full disk leaves a gap in the chart, and no more
                save_sample(self._store, tightest(self._this_minute))
            self._this_minute.clear()
        self._this_minute.append(_sample(self._ledger()))

    async def run(self) -> None:
        while True:
            self.look()
            await asyncio.sleep(_LOOK_GAP_S)


def tightest(samples: list[MemorySample]) -> MemorySample:
    known = (each for each in samples if each["available_bytes"] is not None)
    return min(known, key=lambda each: (each["available_bytes"] or 0) - each["promised_bytes"], default=samples[0])


def _sample(ledger: Ledger) -> MemorySample:
    figures = views.pool_figures(ledger.pools[HOST], ledger)
    return MemorySample(
        at=time.time(),
        available_bytes=figures["available_bytes"],
        grantable_bytes=figures["grantable_bytes"],
        promised_bytes=figures["promised_bytes"],
        services_bytes=figures["services_bytes"],
        leases_bytes=figures["leases_bytes"],
    )
