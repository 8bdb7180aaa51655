"""The schema, as the steps that build it. SQLite's `user_version` counts the steps taken.

A released step never changes. A field added to a stored record needs a default, or a step that fills it in.
"""

import sqlite3

from hostd.errors import HostdError

_STEPS = (
    """
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        state TEXT NOT NULL,
        fingerprint TEXT,  -- set once the job has a peak worth learning from
        record TEXT NOT NULL
    );
    CREATE INDEX jobs_by_state ON jobs (state, id);
    CREATE INDEX jobs_by_fingerprint ON jobs (fingerprint, id) WHERE fingerprint IS NOT NULL;
    CREATE TABLE leases (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    """,
    """
    CREATE TABLE notes (key TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE requests (service TEXT NOT NULL, at REAL NOT NULL, PRIMARY KEY (service, at)) WITHOUT ROWID;
    """,
    "CREATE TABLE memory_samples (at REAL PRIMARY KEY, record TEXT NOT NULL);",
)


def migrate(database: sqlite3.Connection) -> None:
    [version] = database.execute("PRAGMA user_version").fetchone()
    if version > len(_STEPS):
        raise HostdError(
            f"the database has schema version {version}, and this hostd knows up to {len(_STEPS)}; "
            "install the newer hostd that wrote it"
        )
    for number, step in enumerate(_STEPS[version:], start=version + 1):
        database.executescript(f"BEGIN; {step} PRAGMA user_version = {number}; COMMIT;")
