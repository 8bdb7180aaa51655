"""Who may come in by a gateway."""

from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import BasicAuth, web

from hostd.api.access import bearer
from hostd.api.token_table import Token, TokenTable
from hostd.config.addresses import Address
from hostd.errors import ForbiddenError, UnauthorizedError
from hostd.machine.network import is_loopback


def check_entry(request: web.Request, address: Address, tokens: TokenTable, *, wants_token: bool) -> Token | None:
    """Raise unless the request may pass. Return the hostd token that it carries, which must go no further."""
    is_local = is_loopback(address.host)
    if is_local and not is_loopback(_host_name(request)):  # a web page whose own name was pointed at 127.0.0.1
        raise ForbiddenError("this gateway answers only to localhost; give it another address to reach it by name")
    sent = bearer(request, tokens)
    # A browser adds a remembered password to any page's request, but never a bearer token.
    if not sent and request.method != "OPTIONS" and _is_from_another_site(request):
        raise ForbiddenError("a page from another origin must send a hostd token as 'Authorization: Bearer TOKEN'")
    token = sent or _as_password(request, tokens)
    if token and token.is_read_only:
        raise ForbiddenError(f"the token {token.name!r} is read-only, and a gateway makes the server work")
    if not (token or is_local or not wants_token or is_preflight(request)):
        raise UnauthorizedError("send a hostd token as the API key, or in a browser as the password; see 'hostd token'")
    return token


def is_own_origin(request: web.Request) -> bool:
    return request.headers.get("Origin", "").partition("://")[2].lower() == request.host.lower()


def _is_from_another_site(request: web.Request) -> bool:
    if "Origin" in request.headers:
        return not is_own_origin(request)
    is_following_a_link = request.headers.get("Sec-Fetch-Dest") == "document"
    return request.headers.get("Sec-Fetch-Site") == "cross-site" and not is_following_a_link


def is_preflight(request: web.Request) -> bool:
    return request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers


def _host_name(request: web.Request) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{request.headers.get('Host', 'localhost')}").hostname or ""
    return ""


def _as_password(request: web.Request, tokens: TokenTable) -> Token | None:
    if (authorization := request.headers.get("Authorization", "")).lower().startswith("basic "):
        with suppress(ValueError):
            return tokens.look_up(BasicAuth.decode(authorization).password)
    key = request.headers.get("X-Api-Key")  # where Anthropic's clients put their key
    return tokens.look_up(key) if key else None
