"""The last day of the host's memory. A row's key is the start of its sample, which can so be saved as it grows."""

import json
from typing import cast

from hostd.replies import MemorySample
from hostd.store.database import Store

KEPT_S = 24 * 3600
_OLD_REACH_S = 65  # 0.2.0 stored no span, only a moment from anywhere in each minute or so


def save_sample(store: Store, sample: MemorySample) -> None:
    since = sample["since"]
    with store.transaction(survives_power_cut=False):
        store.execute("DELETE FROM memory_samples WHERE at < ?", since - KEPT_S)
        store.execute("INSERT OR REPLACE INTO memory_samples VALUES (?, ?)", since, json.dumps(sample))


def samples_of_the_day(store: Store, now: float) -> list[MemorySample]:
    rows = store.execute(
        "SELECT at, record FROM memory_samples WHERE at BETWEEN ? AND ? ORDER BY at", now - KEPT_S, now
    )
    return [
        cast(MemorySample, {"since": at - _OLD_REACH_S, "until": at + _OLD_REACH_S} | json.loads(record))
        for at, record in rows
    ]


def last_sampled_at(store: Store) -> float | None:
    rows = store.execute("SELECT record FROM memory_samples ORDER BY at DESC LIMIT 1")
    return next((json.loads(record).get("until") for [record] in rows), None)
