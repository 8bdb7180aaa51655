"""Errors that say the kernel had no descriptor, memory or disk space to give. They are nobody's bug, and they pass."""

import errno

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EDQUOT)


def is_shortage(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _SHORTAGES


def raise_if_shortage(error: BaseException) -> None:
    """For code that takes an error to mean that a process has gone, or that a file is damaged."""
    if is_shortage(error):
        raise error
