"""What `hostd setup` can turn on, and never does unasked."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from urllib.parse import urlsplit

from hostd.config import Config
from hostd.machine import network
from hostd.servers.adapters import adapters
from hostd.setup.draft import Settings
from hostd.setup.servers import Found, servers_for


@dataclass(frozen=True)
class Offer:
    flag: str  # the option that answers the question ahead of time
    question: str
    settings: Settings
    afterword: str  # what the owner needs to know once it is on


def offers_for(config: Config) -> list[Offer]:
    """Return the offers that would change this config."""
    servers = list(servers_for(config))
    return [*_lan(config), *_gateways(config, servers), *filter(None, map(_lending, servers))]


def _lan(config: Config) -> Iterator[Offer]:
    if config.listen and not network.is_loopback(config.listen.host):
        return
    address = config.listen or Config.model_fields["listen"].default
    yield Offer(
        "lan",
        "Calls over the LAN need a token, and are not encrypted. Listen there, for Home Assistant or a phone?",
        {("listen",): f"0.0.0.0:{address.port}"},
        f"Once hostd runs, Home Assistant finds it on port {address.port}. 'hostd token create NAME' makes a token.",
    )


def _gateways(config: Config, servers: list[Found]) -> Iterator[Offer]:
    addresses = [config.listen, *(each.config.gateway for each in servers)]
    taken = {each.port for each in addresses if each} | {urlsplit(each.config.url).port for each in servers}
    for server in (each for each in servers if each.config.gateway is None):
        after_its_own = count(min(urlsplit(server.config.url).port or 8000, 65000) + 1)
        port = next(each for each in after_its_own if each not in taken and not network.listening_sockets(each))
        taken.add(port)
        yield Offer(
            "gateways",
            f"A gateway admits requests for {server.name}, and holds them while it wakes. Open one on port {port}?",
            _settings(server, gateway=f"127.0.0.1:{port}"),
            f"Point {server.name}'s clients at http://127.0.0.1:{port}, in place of {server.config.url}.",
        )


def _lending(server: Found) -> Offer | None:
    adapter, name = adapters()[server.config.kind], server.name
    if server.config.is_managed and not adapter.can_unload(server.command):
        by = "stop"
    else:
        by = "sleep" if adapter.can_unload(server.command) or adapter.sleep_advice else ""
    if server.config.lend or not by:
        return None
    if by == "stop":
        act, needs = "stop it", "Its container must not run with --rm." if server.config.container else ""
    else:
        act, needs = "have it unload", adapter.sleep_advice
    return Offer(
        "lend",
        f"When {name} is idle and a job needs its memory, may hostd {act}, and bring it back afterwards?",
        _settings(server, lend={"by": by}),
        f"{name} lends its memory after five idle minutes. {needs}".rstrip(),
    )


def _settings(server: Found, **added: object) -> Settings:
    entry = server.config.model_dump(exclude_unset=True) if server.is_new else {}
    last_first = reversed((entry | added).items())  # each goes in at the top
    return {("services", server.name, key): value for key, value in last_first}
