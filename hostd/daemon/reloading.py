"""Taking up a changed config. That is a restart within the process, which jobs, leases and loans all survive."""

import asyncio
import logging
from collections.abc import Callable

from hostd.config import Config
from hostd.errors import ConflictError, HostdError
from hostd.machine.threads import in_daemon_thread
from hostd.store.database import Store

_log = logging.getLogger(__name__)


class Reloader:
    def __init__(self, read: Callable[[], Config]) -> None:
        self._read = read
        self.config = read()
        self.count = 0  # of reloads that are over, however they went
        self.problem: str | None = None  # why the file is not what is in force
        self._working: Config | None = None  # while a new one has yet to prove that it starts
        self._wanted: Config | None = None
        self._is_wanted = asyncio.Event()
        self._is_under_way = False

    async def ask(self, store: Store) -> None:
        """Raises, and changes nothing, if the file has a mistake."""
        try:
            store.catch_up()
            if store.trouble:  # the reloaded daemon would start from records that are out of date
                raise ConflictError(f"first this must be written: {store.trouble}")
            self._wanted = await in_daemon_thread(self._read)  # which may ask Docker
        except HostdError as error:
            self._refuse(error)
            raise
        self._is_wanted.set()

    async def until_asked(self) -> None:
        await self._is_wanted.wait()

    def switch(self) -> None:
        assert self._wanted
        self._working, self.config, self._wanted, self.problem = self.config, self._wanted, None, None
        self._is_wanted.clear()
        self._is_under_way = True

    def note_start(self) -> None:
        self.count += self._is_under_way
        self._working, self._is_under_way = None, False

    def fall_back(self, error: Exception) -> bool:
        """Return to the config that worked, if it was a new one that failed to start."""
        if self._working is None:
            return False
        self.config, self._working = self._working, None
        self._refuse(error)
        return True

    def _refuse(self, error: Exception) -> None:
        self.problem = f"the config was not reloaded, and the old one stays in force: {error}"
        _log.warning("%s", self.problem)
