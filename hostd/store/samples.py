"""The last day of the host's memory."""

import json

from hostd.replies import MemorySample
from hostd.store.database import Store

_KEPT_S = 24 * 3600


def save_sample(store: Store, sample: MemorySample) -> None:
    at = sample["at"]
    with store.transaction(survives_power_cut=False):
        store.execute("DELETE FROM memory_samples WHERE at < ?", at - _KEPT_S)
        store.execute("INSERT OR REPLACE INTO memory_samples VALUES (?, ?)", at, json.dumps(sample))


def samples_of_the_day(store: Store, now: float) -> list[MemorySample]:
    rows = store.execute("SELECT record FROM memory_samples WHERE at BETWEEN ? AND ? ORDER BY at", now - _KEPT_S, now)
    return [json.loads(record) for [record] in rows]
