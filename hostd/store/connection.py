"""The SQLite file, and what happens when it cannot be written.

What must be on disk before hostd acts, such as a new job or a job's start, goes in a `transaction`, which raises.
What has happened already, such as a job's end, is `put`: it waits in memory until the disk takes it.
"""

import logging
import sqlite3
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hostd.errors import HostdError
from hostd.store.migrations import migrate

_log = logging.getLogger(__name__)

SAVE_NOTE = "INSERT OR REPLACE INTO notes VALUES (?, ?)"

_BUSY_TIMEOUT_MS = 5000


class Connection:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._unwritten: dict[Hashable, tuple[str, tuple[object, ...]]] = {}
        self._is_gathering = False
        self.trouble: str | None = None  # why the latest write failed
        try:
            path.touch(mode=0o600)
            self._database = sqlite3.connect(path, _BUSY_TIMEOUT_MS / 1000, isolation_level=None)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA secure_delete = ON")  # a queued job's environment may hold secrets
            migrate(self._database)
        except (sqlite3.Error, OSError) as error:
            raise self.failure(error) from None

    def close(self) -> None:
        self.catch_up()
        self._database.close()

    def execute(self, statement: str, *values: object) -> list[Any]:
        """Write only inside `transaction`."""
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self.failure(error) from error

    @contextmanager
    def transaction(self, *, survives_power_cut: bool) -> Iterator[None]:
        """Commit all or nothing. Any commit survives SIGKILL. Inside another transaction, this joins that one."""
        if self._database.in_transaction:
            yield
            return
        try:
            self.execute(f"PRAGMA synchronous = {'FULL' if survives_power_cut else 'NORMAL'}")
            with self._database:
                self.execute("BEGIN IMMEDIATE")
                for statement, values in self._unwritten.values():
                    self.execute(statement, *values)
                yield
        except (sqlite3.Error, OSError, HostdError) as error:
            self._note_trouble(failure := error if isinstance(error, HostdError) else self.failure(error))
            raise failure from None
        self._unwritten.clear()
        self.trouble = None

    def put(self, key: Hashable, statement: str, *values: object, survives_power_cut: bool) -> None:
        """`key` names the row, so that only its latest state waits."""
        if self._database.in_transaction:
            self.execute(statement, *values)
            return
        self._unwritten[key] = statement, values
        if not self._is_gathering:
            self.catch_up(survives_power_cut=survives_power_cut)

    @contextmanager
    def together(self, *, survives_power_cut: bool) -> Iterator[None]:
        """Commit the `put`s inside as one."""
        was_gathering, self._is_gathering = self._is_gathering, True
        try:
            yield
        finally:
            self._is_gathering = was_gathering
        if not was_gathering:
            self.catch_up(survives_power_cut=survives_power_cut)

    def catch_up(self, *, survives_power_cut: bool = True) -> None:
        if self._unwritten:
            with suppress(HostdError), self.transaction(survives_power_cut=survives_power_cut):
                pass

    def empty_wal(self) -> bool:
        """Drop the write-ahead log's old copies of rows. Return False if a reader or the disk prevents that for now."""
        if self._unwritten:
            return False
        with suppress(HostdError):
            self.execute("PRAGMA busy_timeout = 0")  # or a backup that is reading would hold up the event loop
            try:
                [[is_busy, _, _]] = self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS}")
            return not is_busy
        return False

    def unwritten(self, key: Hashable) -> tuple[object, ...] | None:
        return self._unwritten[key][1] if key in self._unwritten else None

    def failure(self, error: Exception) -> HostdError:
        is_damaged = not isinstance(error, sqlite3.OperationalError | OSError)
        fix = (
            "it is damaged: stop hostd, and move it away, with its -wal and -shm files, to start with no history"
            if is_damaged
            else "check that the disk has room"
        )
        return HostdError(f"{self._path}: {error}; {fix}")

    def _note_trouble(self, failure: HostdError) -> None:
        if self.trouble is None:
            _log.error("%s", failure)
        self.trouble = str(failure)
        self._unwritten["probe"] = SAVE_NOTE, ("last trouble", str(time.time()))  # so that its end is noticed
