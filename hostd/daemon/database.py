"""The store as the daemon holds it: open for the whole life of the process, whatever happens to its file."""

import sqlite3
from pathlib import Path

from hostd.errors import HostdError
from hostd.store.database import Store


class DamagedDatabaseError(HostdError):
    """Only the owner can mend this, so starting again is of no use."""


class OwnStore(Store):
    def __init__(self, path: Path) -> None:
        try:
            super().__init__(path)
        except UnicodeError:  # SQLite's message quotes a schema that is no longer text
            raise self.failure(ValueError("its schema cannot be read")) from None
        self._inode = path.stat().st_ino

    def failure(self, error: Exception) -> HostdError:
        # A plain SQLITE_ERROR, such as "no such column", comes from a damaged schema, since the statements are fixed.
        is_plain = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR
        if isinstance(error, OSError) or (isinstance(error, sqlite3.OperationalError) and not is_plain):
            return super().failure(error)
        return DamagedDatabaseError(str(super().failure(sqlite3.DatabaseError(str(error)))))

    @property
    def is_in_place(self) -> bool:
        return self._path.exists() and self._path.stat().st_ino == self._inode

    def put_back(self) -> None:
        """Write the database out again from the open file, which outlives its name. A file in its place is kept."""
        draft = self._path.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        self.execute("VACUUM INTO ?", str(draft))
        is_replaced = self._path.exists()
        for suffix in ("", "-wal", "-shm"):
            file = Path(f"{self._path}{suffix}")
            if is_replaced and file.exists():
                file.replace(f"{self._path}.replaced{suffix}")
            file.unlink(missing_ok=True)
        draft.replace(self._path)
        fresh = OwnStore(self._path)
        self._database.close()
        self._database, self._inode = fresh._database, fresh._inode
