"""Announcing the box by zeroconf, so that Home Assistant finds it."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

_log = logging.getLogger(__name__)

SERVICE_TYPE = "_hostd._tcp.local."

_ADDRESS_CHECK_GAP_S = 5.0
_MULTICAST_GROUPS = {4: (socket.AF_INET, "224.0.0.251"), 6: (socket.AF_INET6, "ff05::fb")}

_Address = IPv4Address | IPv6Address


@asynccontextmanager
async def announced(listen: str | None, box_id: str) -> AsyncIterator[None]:
    """Announce the API that is bound to `listen`, unless only this box can reach it."""
    host, _, port = (listen or "").rpartition(":")
    if not listen or (bound := ip_address(host.strip("[]"))).is_loopback:
        yield
        return
    announcer = asyncio.create_task(_keep_announcing(bound, int(port), box_id), name="announcer")
    try:
        yield
    finally:
        announcer.cancel()
        with suppress(asyncio.CancelledError):
            await announcer


async def _keep_announcing(bound: _Address, port: int, box_id: str) -> None:
    """Follow the box's address, which may come late at boot, and change with its DHCP lease."""
    from zeroconf import Error, ServiceInfo
    from zeroconf.asyncio import AsyncZeroconf

    label = f"hostd-{box_id}"  # the host's own name is Avahi's to answer for
    while True:
        address = _lan_address(bound)
        if address is None:
            await _until_moved(bound, address)
            continue
        service = ServiceInfo(
            SERVICE_TYPE,
            f"{label}.{SERVICE_TYPE}",
            port,
            properties={"id": box_id, "name": socket.gethostname()},
            server=f"{label}.local.",
            parsed_addresses=[str(address)],
        )
        try:
            async with AsyncZeroconf(interfaces=[str(address)]) as zeroconf:  # it says goodbye as it closes
                await (await zeroconf.async_register_service(service, cooperating_responders=True))
                _log.info("announced on the LAN as %s", address)
                await _until_moved(bound, address)
        except (Error, OSError, RuntimeError) as error:
            _log.warning("cannot announce this box (%s); give Home Assistant its address by hand", error)
            await _until_moved(bound, address)


async def _until_moved(bound: _Address, address: _Address | None) -> None:
    while _lan_address(bound) == address:
        await asyncio.sleep(_ADDRESS_CHECK_GAP_S)


def _lan_address(bound: _Address) -> _Address | None:
    """Of a box's many addresses, Docker's among them, the LAN knows the one that multicast leaves from."""
    if not bound.is_unspecified:
        return bound
    family, group = _MULTICAST_GROUPS[bound.version]
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((group, 5353))  # this only picks a route, and sends nothing
        address = ip_address(probe.getsockname()[0])
        return None if address.is_loopback or address.is_unspecified else address
    return None
