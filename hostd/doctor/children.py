"""Child processes for whatever may hang. One that is stuck in a driver or on a dead NAS is killed and left behind."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_DYING_S = 0.5


class ChildError(Exception):
    """Holds what the child printed as it failed."""


@contextmanager
def child(command: Sequence[str], added_environment: Mapping[str, str] = {}) -> Iterator[subprocess.Popen[str]]:
    """It gets none of our own streams, which a child that cannot die would keep open for whoever reads them."""
    try:
        process = subprocess.Popen(
            command,
            env={**os.environ, **added_environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="surrogateescape",
        )
    except OSError as error:
        raise ChildError(f"cannot run {Path(command[0]).name}: {error.strerror}") from None
    try:
        yield process
    finally:
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_DYING_S)


def finish(process: subprocess.Popen[str], timeout_s: float) -> str:
    """Return a child's output. After a TimeoutError it still runs, and may be waited for again."""
    try:
        output, complaint = process.communicate(timeout=timeout_s)
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    if process.returncode:
        raise ChildError(complaint.strip() or f"it exited with {process.returncode}")
    return output


def run(command: Sequence[str], timeout_s: float, added_environment: Mapping[str, str] = {}) -> str:
    with child(command, added_environment) as process:
        return finish(process, timeout_s)
