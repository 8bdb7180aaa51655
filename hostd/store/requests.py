"""When each service was used, for the forecast of its demand."""

import time
from contextlib import suppress

from hostd.errors import HostdError
from hostd.store.database import Store

_KEPT_S = 28 * 86400
_LEAST_GAP_S = 60.0  # a forecast needs no finer, and a busy gateway must not mean a busy disk


class RequestTimes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._times: dict[str, list[float]] = {}

    def of(self, service: str) -> list[float]:
        if service not in self._times:
            rows = self._store.execute("SELECT at FROM requests WHERE service = ? ORDER BY at", service)
            self._times[service] = [at for [at] in rows]
        return self._times[service]

    def add_now(self, service: str) -> None:
        now, times = time.time(), self.of(service)
        if times and abs(now - times[-1]) < _LEAST_GAP_S:
            return
        self._times[service] = [*(at for at in times if now - _KEPT_S < at < now), now]
        with suppress(HostdError), self._store.transaction(survives_power_cut=False):  # a full disk fails no request
            self._store.execute("DELETE FROM requests WHERE service = ? AND at < ?", service, now - _KEPT_S)
            self._store.execute("INSERT OR IGNORE INTO requests VALUES (?, ?)", service, now)
