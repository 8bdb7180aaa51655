"""The three prctl calls that hostd makes about its own processes."""

import ctypes
import signal

_SET_PARENT_DEATH_SIGNAL = 1
_SET_NAME = 15
_SET_CHILD_SUBREAPER = 36

_prctl = ctypes.CDLL(None).prctl


def set_name(name: str) -> None:
    """Stop being called `python`, which earlyoom set-ups prefer to kill."""
    _prctl(_SET_NAME, name.encode(), 0, 0, 0)


def adopt_orphans() -> None:
    """Keep double-forked descendants in this process's tree."""
    _prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    _prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL), 0, 0, 0)
