"""Who listens on a port, and where a process in a container can be reached."""

import ipaddress
import math
import random
import re
import socket
import time
from collections.abc import Collection
from functools import lru_cache

import psutil

from hostd.core.leases import ProcessId
from hostd.machine import procfs

_LISTEN_STATE = b"0A"
_LISTENER_KEPT_S = 5.0
_PICKED_PORTS = range(20000, 30000)  # below those that the kernel gives to outgoing connections
_OWN_ADDRESS = re.compile(rb"-- ([\d.]+)\n\s+/32 host LOCAL")

_listeners: dict[int, tuple[ProcessId | None, float]] = {}  # by port, with when it was looked up


def listening_sockets(port: int, seen_by: int | str = "self") -> frozenset[bytes]:
    """Return the inodes of the sockets that listen on `port`, in the network that a process sees."""
    ending = b":%04X" % port
    lines = (procfs.read(seen_by, "net/tcp") + procfs.read(seen_by, "net/tcp6")).splitlines()
    rows = (line.split() for line in lines if ending in line)
    return frozenset(row[9] for row in rows if row[1].endswith(ending) and row[3] == _LISTEN_STATE)


def exposed_host(port: int) -> str | None:
    """Return an address beyond loopback on which something listens on `port`. This may block."""
    listeners = (each.laddr for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
    return next((each.ip for each in listeners if each and each.port == port and not is_loopback(each.ip)), None)


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def free_port(taken: Collection[int | None] = ()) -> int:
    ports = iter(lambda: random.choice(_PICKED_PORTS), None)
    return next(port for port in ports if port not in taken and is_free(port))


def listener_pid(port: int) -> int | None:
    """Return the process that listens on `port`. An ordinary user learns this only of their own.

    Each look walks the kernel's whole table of sockets, which costs more than all the rest of a reading.
    """
    listener, looked_at = _listeners.get(port, (None, -math.inf))
    if time.monotonic() - looked_at > _LISTENER_KEPT_S or (listener and not procfs.is_alive(listener)):
        sockets = listening_sockets(port)
        pid = _owner(port, sockets) if sockets else None
        listener = procfs.identify(pid) if pid else None
        _listeners[port] = listener, time.monotonic()
    return listener.pid if listener else None


@lru_cache(maxsize=64)
def _owner(port: int, _changes_with_listener: frozenset[bytes]) -> int | None:
    listeners = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
    return next((each.pid for each in listeners if each.laddr and each.laddr.port == port and each.pid), None)


def separate_addresses(pid: int) -> list[str] | None:
    """Return the addresses of a process with a network of its own, such as Docker's bridge. None if it shares ours."""
    theirs = _addresses(pid)
    return None if not theirs or theirs == _addresses("self") else sorted(theirs - {"127.0.0.1"})


def may_be_this_box(host: str) -> bool:
    """A name gets the benefit of the doubt, because looking it up could block."""
    try:
        address = ipaddress.IPv4Address(host)
    except ValueError:
        return True
    return address.is_loopback or address.is_unspecified or host in _addresses("self")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def join_host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _addresses(pid: int | str) -> set[str]:
    return {address.decode() for address in _OWN_ADDRESS.findall(procfs.read(pid, "net/fib_trie"))}
