"""What hostd itself prints. It goes to standard error, which leaves standard output to results and to commands."""

import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

from hostd import replies

# As with `env` and `timeout`: hostd itself could not run the command.
EXIT_NOT_RUN = 125

_REPEAT_AFTER_S = 30.0
_CLEAR_LINE = "\r\x1b[K"


def say(message: str) -> None:
    with suppress(OSError):  # a closed stderr must not stop the work
        print(f"hostd: {message}", file=sys.stderr, flush=True)


def waits(reason: str) -> str:
    """Return what follows the name of waiting work. Some reasons begin with that verb themselves."""
    return reason if reason.startswith("waits ") else f"waits: {reason}"


def say_warnings(job: replies.Job) -> None:
    for warning in job.get("warnings", ()):  # a daemon from before an upgrade sends none
        say(f"warning: {warning}")


def fail(message: str, exit_code: int = 1) -> NoReturn:
    say(message)
    raise SystemExit(exit_code)


def tick(line: str) -> None:
    """On a terminal, write over the present line."""
    if sys.stderr.isatty():
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)


def wait_for(updates: Iterable[replies.Job], *states: str) -> replies.Job:
    """Return the job once it is in one of `states`, and meanwhile show why it waits."""
    shown_code, shown_message, shown_at, is_ticking = None, None, 0.0, False
    for job in updates:
        reason = job["reason"]
        if is_ticking:
            tick("")
            is_ticking = False
        if job["state"] in states:
            return job
        if reason is None or reason["message"] == shown_message:
            continue
        # A new kind of reason gets a line. Drifting figures tick over on a terminal, and are rationed in a log.
        if reason["code"] != shown_code or (not sys.stderr.isatty() and time.monotonic() - shown_at > _REPEAT_AFTER_S):
            say(f"job {job['id']} {waits(reason['message'])}")
            shown_code, shown_message, shown_at = reason["code"], reason["message"], time.monotonic()
        elif sys.stderr.isatty():
            sys.stderr.write(f"now {reason['message']}"[: shutil.get_terminal_size().columns - 1])
            sys.stderr.flush()
            is_ticking = True
    raise AssertionError("a watch ends only with a finished job")
