"""Listening on an address from the config."""

import os

from aiohttp import web

from hostd.config.addresses import Address
from hostd.errors import HostdError
from hostd.machine.network import join_host_port

SHUTDOWN_GRACE_S = 0.1


async def open_port(runner: web.AppRunner, address: Address, key: str) -> str:
    """Return the address as bound. `key` is where the config gives it."""
    try:
        await web.TCPSite(runner, *address).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        fix = f"set '{key}' in the config to another address, or to off"
        raise HostdError(f"cannot listen on {join_host_port(*address)}: {cause}; {fix}") from None
    return join_host_port(*runner.addresses[0][:2])
