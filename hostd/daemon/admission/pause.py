"""The owner's switch that stops admissions. It outlasts a restart, and never stops work that is under way."""

from collections.abc import Callable

from hostd.store.database import Store

_KEY = "paused"


class Pause:
    def __init__(self, store: Store, on_change: Callable[[], None]) -> None:
        self._store = store
        self._on_change = on_change
        self.is_on = bool(store.note(_KEY, bool))

    def switch(self, *, on: bool) -> None:
        self._store.save_note(_KEY, on)
        self.is_on = on
        self._on_change()
