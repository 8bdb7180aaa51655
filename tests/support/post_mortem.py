"""What a box looked like when its test failed. A rare failure may not come again, and the box is about to go."""

import sqlite3
import subprocess
from contextlib import closing

from tests.support.box import HOSTD

_KEPT_LINES = 40
_PATIENCE_S = 10


def post_mortem(box):
    """Return the sections of the failure's report, by title."""
    sections = {
        "hostd status": _output_of(box, "status"),
        "hostd jobs": _output_of(box, "jobs"),
        "service records": _service_records(box),
        "daemon log": "\n".join(box.daemon_log().splitlines()[-_KEPT_LINES:]),
    }
    return {title: text for title, text in sections.items() if text}


def _output_of(box, command):
    try:
        ran = subprocess.run([HOSTD, command], env=box.env, capture_output=True, text=True, timeout=_PATIENCE_S)
    except subprocess.TimeoutExpired as error:
        return str(error)
    return "\n".join((ran.stdout + ran.stderr).splitlines()[:_KEPT_LINES])


def _service_records(box):
    try:
        with closing(sqlite3.connect(f"file:{box.state}/hostd.db?mode=ro", uri=True)) as database:
            notes = database.execute("SELECT key, record FROM notes WHERE key LIKE 'service %'")
            return "\n".join(f"{key}: {record}" for key, record in notes)
    except sqlite3.Error as error:
        return str(error)
