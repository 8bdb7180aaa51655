"""The /v1/tokens routes."""

import re
from typing import Annotated

from aiohttp import web
from pydantic import AfterValidator, StrictBool

from hostd import replies
from hostd._validation import Model
from hostd.api.access import Access
from hostd.api.bodies import json_object, validated
from hostd.api.route import Route
from hostd.api.token_table import Token, TokenTable


def _token_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .@'-]{0,63}", name) or name.endswith(" "):
        raise ValueError("should be 1 to 64 letters, digits, spaces, dots or dashes, such as home-assistant")
    return name


class TokenRequest(Model):
    name: Annotated[str, AfterValidator(_token_name)]
    read_only: StrictBool = False


class TokenRoutes:
    def __init__(self, tokens: TokenTable) -> None:
        self._tokens = tokens

    def routes(self) -> list[Route]:
        every, new = "/v1/tokens", replies.NewToken
        return [
            Route("GET", every, self.listing, Access.SOCKET, "List the tokens", replies.Tokens),
            Route("POST", every, self.create, Access.SOCKET, "Make a token", new, (TokenRequest,), status=201),
            Route("DELETE", f"{every}/{{name}}", self.revoke, Access.SOCKET, "Revoke a token", status=204),
        ]

    async def listing(self, request: web.Request) -> web.Response:
        return web.json_response(replies.Tokens(tokens=list(map(token_view, self._tokens.tokens.values()))))

    async def create(self, request: web.Request) -> web.Response:
        asked = validated(TokenRequest, await json_object(request))
        return created(*self._tokens.create(asked.name, is_read_only=asked.read_only))

    async def revoke(self, request: web.Request) -> web.Response:
        self._tokens.revoke(request.match_info["name"])
        return web.Response(status=204)


def token_view(token: Token) -> replies.Token:
    return replies.Token(name=token.name, read_only=token.is_read_only, created_at=token.created_at)


def created(token: Token, secret: str) -> web.Response:
    return web.json_response(replies.NewToken(**token_view(token), token=secret), status=201)
