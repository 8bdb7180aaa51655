"""What `hostd setup` can turn on, and never does unasked."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import count
from urllib.parse import urlsplit

from hostd.config import Config
from hostd.machine import network
from hostd.servers.adapters import adapters
from hostd.setup.draft import Settings
from hostd.setup.servers import Found, servers_for

_USUAL_GATEWAY_PORT = 8080


@dataclass(frozen=True)
class Offer:
    flag: str  # the option that answers the question ahead of time
    question: str
    settings: Settings
    afterword: str  # what the owner needs to know once it is on
    is_worth_asking: bool = True  # else only its flag turns it on


def offers_taken(
    config: Config, is_wanted: Callable[[Offer], bool], tell: Callable[[str], None] = print
) -> list[Offer]:
    """Put each offer that would change this config to `is_wanted`, in turn. `tell` gets why a server cannot lend."""
    servers = list(servers_for(config))
    addresses = [config.listen, config.gateway, *(each.config.gateway for each in servers)]
    ports = {each.port for each in addresses if each} | {_port_of(each) for each in servers}
    taken = list(filter(is_wanted, _lan(config)))

    shared_port = config.gateway.port if config.gateway else _free_port(_USUAL_GATEWAY_PORT, ports)
    shared = list(filter(is_wanted, _shared_gateway(config, servers, shared_port)))
    has_shared = bool(config.gateway or shared)
    if shared:
        ports.add(shared_port)
    served = [each for each in servers if has_shared and _can_share(each) and (shared or not each.is_new)]

    others = [*_own_gateways(servers, served, ports), *filter(None, (_lending(each, tell) for each in servers))]
    return [*taken, *shared, *filter(is_wanted, others)]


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


def _shared_gateway(config: Config, servers: list[Found], port: int) -> Iterator[Offer]:
    """It serves only what the config names, so the servers that were just found go in with it."""
    new = [each for each in servers if each.is_new and _can_share(each)]
    names = ", ".join(each.name for each in new)
    entries = {keys: value for each in new for keys, value in _settings(each).items()}
    if not config.gateway:
        yield Offer(
            "gateway",
            f"One gateway can serve every model by name, and swap them as memory allows. Open it on port {port}"
            + (f", and add {names} to the config?" if new else "?"),
            {("gateway",): f"127.0.0.1:{port}", **entries},
            f"Point your apps at http://127.0.0.1:{port}/v1. It serves the models of the config's services.",
        )
    elif new:
        question = f"The gateway on port {port} serves only what the config names. Add {names}?"
        yield Offer("gateway", question, entries, f"The gateway on port {port} now serves {names} too.")


def _own_gateways(servers: list[Found], served: list[Found], ports: set[int | None]) -> Iterator[Offer]:
    """`served` are those that the shared gateway serves."""
    taken = set(ports)
    for server in (each for each in servers if each.config.gateway is None):
        taken.add(port := _free_port(min(_port_of(server) or 8000, 65000) + 1, taken))
        instead = f", in place of {server.config.url}" if server.config.url else ""
        yield Offer(
            "gateways",
            f"A gateway admits requests for {server.name}, and holds them while it wakes. Open one on port {port}?",
            _settings(server, gateway=f"127.0.0.1:{port}"),
            f"Point {server.name}'s clients at http://127.0.0.1:{port}{instead}.",
            is_worth_asking=server not in served,
        )


def _can_share(server: Found) -> bool:
    return adapters()[server.config.kind].serves_models and server.config.in_gateway


def _port_of(server: Found) -> int | None:
    return urlsplit(server.config.url or "").port


def _free_port(first: int, taken: Collection[int | None]) -> int:
    return next(each for each in count(first) if each not in taken and not network.listening_sockets(each))


def _lending(server: Found, tell: Callable[[str], None]) -> Offer | None:
    adapter, name, config, top = adapters()[server.config.kind], server.name, server.config, server.top
    if config.lend or config.on_demand:
        return None
    # The config's own way to launch it is taken at its word, unless that is the container which it was found in.
    is_given = config.is_managed and not server.is_new and (top is None or config.own_command or config.unit)
    obstacle = None if is_given else server.origin.obstacle
    added: dict[str, object]
    if adapter.can_unload(top.command if top else ()):
        act, needs, added = "have it unload", "", {"lend": {"by": "sleep"}}
    elif obstacle is None:
        act, needs, added = (
            "stop it",
            "",
            {**({} if config.is_managed else server.origin.settings), "lend": {"by": "stop"}},
        )
    elif adapter.sleep_advice and not (top and adapter.sleep_obstacle(top)):
        act, needs, added = "have it unload", adapter.sleep_advice, {"lend": {"by": "sleep"}}
    else:
        tell(f"{name} cannot lend its memory: {obstacle}.")
        return None
    return Offer(
        "lend",
        f"When {name} is idle and a job needs its memory, may hostd {act}, and bring it back afterwards?",
        _settings(server, **added),
        f"{name} lends its memory after five idle minutes. {needs}".rstrip(),
    )


def _settings(server: Found, **added: object) -> Settings:
    entry = server.config.model_dump(mode="json", exclude_unset=True) if server.is_new else {}
    last_first = reversed((entry | added).items())  # each goes in at the top
    return {("services", server.name, key): value for key, value in last_first}
