"""Putting back what is deleted from the state folder while the daemon runs, as far as the daemon still has it."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass

from hostd._paths import StateDir
from hostd.core.clock import Clock
from hostd.daemon.database import OwnStore
from hostd.daemon.state_dir import Ownership
from hostd.runner.folder import JobFolder

_log = logging.getLogger(__name__)

_SHOWN_S = 3600.0


@dataclass
class StateKeeper:
    _state: StateDir
    _ownership: Ownership
    _store: OwnStore
    _clock: Clock
    _mended_at: float | None = None

    def mend(self, running: Iterable[JobFolder]) -> None:
        if not self._ownership.is_locked:
            self._ownership.lock()
        if not self._store.is_in_place:
            for folder in running:  # or their wrappers would have nowhere to leave their results
                folder.create()
            self._store.put_back()
            self._mended_at = self._clock.time()
            _log.warning("%s", *self.warnings())

    def warnings(self) -> list[str]:
        if self._mended_at is None or self._clock.time() - self._mended_at > _SHOWN_S:
            return []
        at = time.strftime("%H:%M", time.localtime(self._mended_at))
        warning = (
            f"at {at} {self._state.database} was deleted or replaced, and hostd wrote it again with all its records"
        )
        if not self._state.token.exists():
            warning += (
                "; logs are lost, and the first token works only until a reload or restart, which makes a new one"
            )
        return [warning]
