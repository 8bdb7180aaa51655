"""What `hostd setup` can turn on, and never does unasked."""

from collections.abc import Iterator
from dataclasses import dataclass

from hostd.config import Config
from hostd.setup.draft import Settings


@dataclass(frozen=True)
class Offer:
    flag: str  # the option that answers the question ahead of time
    question: str
    settings: Settings
    afterword: str  # what the owner needs to know once it is on


def offers_for(config: Config) -> list[Offer]:
    """Return the offers that would change this config."""
    return [*_lan(config)]


def _lan(config: Config) -> Iterator[Offer]:
    if config.listen and not _is_loopback(config.listen.host):
        return
    address = config.listen or Config.model_fields["listen"].default
    yield Offer(
        "lan",
        "Calls over the LAN need a token, and are not encrypted. Listen there, for Home Assistant or a phone?",
        {("listen",): f"0.0.0.0:{address.port}"},
        f"Once hostd runs, Home Assistant finds it on port {address.port}. 'hostd token create NAME' makes a token.",
    )


def _is_loopback(host: str) -> bool:
    return host.startswith("127.") or host.lower() in ("localhost", "::1")
