"""Where an imported server listens. llama-swap's models often share a port, which hostd's, loaded together, cannot."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from hostd.config.services import PORT
from hostd.machine import network


def is_usual_proxy(proxy: str) -> bool:
    """Whether hostd would call this address anyway, on the port that it picks."""
    host = r"localhost|127\.0\.0\.1|0\.0\.0\.0"
    return bool(re.fullmatch(rf"http://({host}):{re.escape(PORT)}/?", proxy, re.IGNORECASE))


def local_port(url: str | None) -> int | None:
    parts = urlsplit(url or "")
    is_local = parts.hostname and (parts.hostname == "0.0.0.0" or network.is_loopback(parts.hostname))
    return parts.port if is_local else None


def with_picked_port(command: Sequence[str], port: int) -> list[str]:
    """Put the blank where the command gives `port`. With Docker that is the published port, not the server's own."""
    text = "\0".join(command)
    published = rf"(\0(?:-p|--publish)[\0=](?:[\d.]+:)?){port}(?=:\d)"
    option = rf"([\0 ]--port[\0= ]){port}(?!\d)"
    return re.sub(published if re.search(published, text) else option, rf"\g<1>{PORT}", text).split("\0")
