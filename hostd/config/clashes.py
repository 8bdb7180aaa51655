"""Two things in a config at one address.

Services cannot take turns on a port. hostd asks each at its URL whether it is up, so while one ran the other would pass
for ready, and the wrong model would answer its requests.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from hostd._validation import Key, Problem
from hostd.config import Config
from hostd.config.addresses import Address
from hostd.config.services import PORT, ServiceConfig
from hostd.machine import network

_LOOPBACK_FOR_ANY = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Place:
    """Where something listens or answers, in one spelling."""

    hosts: frozenset[str]
    port: int
    path: str | None = None  # None for one of hostd's own listeners, which has every path

    @classmethod
    def of_listener(cls, address: Address) -> "Place":
        return cls(_hosts(address.host), address.port)

    @classmethod
    def of_server(cls, url: str) -> "Place":
        parts = urlsplit(url)
        hosts = frozenset(_LOOPBACK_FOR_ANY.get(each, each) for each in _hosts(parts.hostname or ""))
        return cls(hosts, parts.port or (443 if parts.scheme == "https" else 80), parts.path.rstrip("/"))

    def overlaps(self, other: "Place") -> bool:
        """A proxy may put several servers on one port, each under a path of its own. Port 0 is any free one."""
        is_same_path = self.path == other.path or None in (self.path, other.path)
        is_same_host = any(_covers(a, b) or _covers(b, a) for a in self.hosts for b in other.hosts)
        return self.port == other.port != 0 and is_same_path and is_same_host


def clashes(config: Config) -> Iterator[Problem]:
    """Its services must have their URLs filled in. Each clash is laid at the door of the later one."""
    servers: dict[str, Place] = {}
    for name, entry in config.services.items():
        if entry.url:
            place = Place.of_server(entry.url)
            if first := next((each for each in servers if servers[each].overlaps(place)), None):
                cause = f"answers at {entry.url}, as {first} does, so hostd could not tell which of them is running"
                yield ("services", name), f"{cause}; {_fix(entry, first)}"
            servers[name] = place
    taken = {f"the server of {name}": place for name, place in servers.items()}
    for key, label, address in _listeners(config):
        place = Place.of_listener(address)
        if first := next((each for each in taken if taken[each].overlaps(place)), None):
            yield key, f"is on port {address.port}, as {first} is; give one of them another port"
        taken[label] = place


def _listeners(config: Config) -> Iterator[tuple[Key, str, Address]]:
    if config.listen:
        yield ("listen",), "hostd's own API ('listen')", config.listen
    if config.gateway:
        yield ("gateway",), "the shared gateway", config.gateway
    for name, entry in config.services.items():
        if entry.gateway:
            yield ("services", name, "gateway"), f"the gateway of {name}", entry.gateway


def _fix(entry: ServiceConfig, first: str) -> str:
    if entry.own_command:
        return f'give it another port, or write "{PORT}" where its command has the port, and leave out url'
    return f"give its server another port, or if both are one server, keep only {first} and give that aliases"


def _hosts(host: str) -> frozenset[str]:
    with suppress(ValueError):
        return frozenset([str(ip_address(host))])
    name = host.lower().removesuffix(".")
    return frozenset(["127.0.0.1", "::1"] if name == "localhost" else [name])


def _covers(listening: str, host: str) -> bool:
    """Names are not looked up, since that could block, so one is only ever the same as itself."""
    with suppress(ValueError):
        wide, address = ip_address(listening), ip_address(host)
        if wide.is_unspecified and wide.version == address.version:
            return (
                address.is_loopback or address.is_unspecified or (wide.version == 4 and network.may_be_this_box(host))
            )
    return listening == host
