"""Taking charge of the state folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from hostd._paths import StateDir
from hostd.errors import HostdError

_LONGEST_SOCKET_PATH = 107


@contextmanager
def owning(state: StateDir) -> Iterator[None]:
    """Make the folder private and keep any second daemon out of it, since two ledgers would grant memory twice."""
    if len(os.fsencode(state.socket)) > _LONGEST_SOCKET_PATH:
        raise HostdError(f"{state.socket} is too long for a socket; set HOSTD_STATE_DIR to a shorter path")
    with ExitStack() as held:
        try:
            state.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            state.path.chmod(0o700)
            state.lock.touch(mode=0o600)
            fcntl.flock(held.enter_context(state.lock.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HostdError(f"another hostd is already serving {state.path}; use that one, or stop it first") from None
        except OSError as error:
            fix = "set HOSTD_STATE_DIR to a folder of your own"
            raise HostdError(f"cannot use {state.path}: {error.strerror}; {fix}") from None
        yield
