"""Addresses to listen on, and URLs to call."""

import re
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator


class Address(NamedTuple):
    host: str
    port: int


def _parse_listen(value: object) -> Address | None:
    if str(value).lower() in ("off", "false", "no"):
        return None
    host, _, port = str(value).rpartition(":")
    if (
        not re.fullmatch(r"\[[0-9A-Za-z:.%]+\]|[0-9a-fA-F:.]*:[0-9a-fA-F:.]*|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?", host)
        or not port.isdecimal()
        or int(port) > 65535
    ):
        raise ValueError(f"{value!r} is not an address; write HOST:PORT, such as 127.0.0.1:7411, or off")
    return Address(host.strip("[]"), int(port))


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{url!r} is not a URL; write it like http://127.0.0.1:8000")
    return url.rstrip("/").removesuffix("/v1")  # OpenAI clients' base URLs end in /v1, and get pasted here


Listen = Annotated[Address | None, BeforeValidator(_parse_listen)]
Url = Annotated[str, AfterValidator(_check_url)]
