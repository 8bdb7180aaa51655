"""The kinds of server that hostd knows: each module here, or `adapter.py` in a folder here, that has an `ADAPTER`."""

from functools import cache

from hostd._kinds import declared
from hostd.servers.protocol import Adapter


@cache
def adapters() -> dict[str, Adapter]:
    return declared("ADAPTER", "servers/[a-z]*.py", "servers/*/adapter.py")
