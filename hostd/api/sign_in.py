"""Signing a browser in. The owner gets a code through the socket, and the page trades it for a token of its own.

A code may sit in a link or be typed on a phone, because it works once and not for long.
A caller that has a token already may have the box prove itself before it sends that.
"""

import secrets
import time
from itertools import count
from typing import Any, NamedTuple, TypedDict

from aiohttp import web
from pydantic import StrictBool

from hostd import replies
from hostd._validation import Model
from hostd.api.access import Access, bearer, is_on_socket
from hostd.api.bodies import json_object, validated
from hostd.api.proof import Proof, ProofRequest, prove
from hostd.api.route import Route
from hostd.api.token_table import TokenTable
from hostd.api.tokens import created, token_view
from hostd.errors import InvalidRequestError, NotFoundError, UnauthorizedError

_CODE_LIFE_S = 300
_CODE_LENGTH = 12  # 59 bits, which is too many to guess in that time
_CODE_LETTERS = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"  # none that looks like another
_LARGEST_BODY_BYTES = 1024  # anyone may send one, so it must be cheap to refuse


class CodeRequest(Model):
    read_only: StrictBool = False


class SignInRequest(Model):
    code: str


class SignInCode(TypedDict):
    code: str
    expires_at: float


class _Invitation(NamedTuple):
    is_read_only: bool
    expires_at: float


class SignInRoutes:
    def __init__(self, tokens: TokenTable) -> None:
        self._tokens = tokens
        self._invitations: dict[str, _Invitation] = {}

    def routes(self) -> list[Route]:
        path, codes, new = "/v1/sign-in", "/v1/sign-in/codes", replies.NewToken
        return [
            Route("POST", codes, self.invite, Access.SOCKET, "Make a code", SignInCode, (CodeRequest,), status=201),
            Route(
                "POST", path, self.enter, Access.ANYONE, "Trade a code for a token", new, (SignInRequest,), status=201
            ),
            Route("POST", f"{path}/proof", self.prove, Access.ANYONE, "Prove the box", Proof, (ProofRequest,)),
            Route("GET", path, self.show, Access.TOKEN, "Show the caller's token", replies.Token),
            Route("DELETE", path, self.leave, Access.TOKEN, "Sign a browser out", status=204, changes_nothing=True),
        ]

    async def invite(self, request: web.Request) -> web.Response:
        asked, now = validated(CodeRequest, await json_object(request)), time.time()
        code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(_CODE_LENGTH))
        self._invitations = {known: each for known, each in self._invitations.items() if each.expires_at > now}
        self._invitations[code] = _Invitation(asked.read_only, now + _CODE_LIFE_S)
        grouped = "-".join(code[start : start + 4] for start in range(0, _CODE_LENGTH, 4))
        return web.json_response(SignInCode(code=grouped, expires_at=now + _CODE_LIFE_S), status=201)

    async def enter(self, request: web.Request) -> web.Response:
        typed = validated(SignInRequest, await _small_body(request)).code
        invitation = self._invitations.pop("".join(filter(str.isalnum, typed)).upper(), None)
        if invitation is None or invitation.expires_at < time.time():
            raise UnauthorizedError("that code is wrong, used or too old; 'hostd open' gives a new one")
        self._end_sign_in(request)  # or each `hostd open` would leave a token behind
        name = next(name for number in count(1) if (name := f"browser-{number}") not in self._tokens.tokens)
        return created(*self._tokens.create(name, is_read_only=invitation.is_read_only, is_sign_in=True))

    async def prove(self, request: web.Request) -> web.Response:
        arrived_at = request.get_extra_info("sockname")  # never the Host header, which is the sender's to choose
        if arrived_at is None or is_on_socket(request):
            raise InvalidRequestError("a proof is of a TCP address; ask for it there, and not through the socket")
        asked = validated(ProofRequest, await _small_body(request))
        return web.json_response(prove(asked, self._tokens.tokens.values(), *arrived_at[:2]))

    async def show(self, request: web.Request) -> web.Response:
        token = bearer(request, self._tokens)
        if token is None:
            raise NotFoundError("this request came through the socket, with no token")
        return web.json_response(token_view(token))

    async def leave(self, request: web.Request) -> web.Response:
        self._end_sign_in(request)
        return web.Response(status=204)

    def _end_sign_in(self, request: web.Request) -> None:
        """A token that the owner made may be in use elsewhere, so only the owner can end it."""
        if (token := bearer(request, self._tokens)) and token.is_sign_in:
            self._tokens.revoke(token.name)


async def _small_body(request: web.Request) -> dict[str, Any]:
    return await json_object(request.clone(client_max_size=_LARGEST_BODY_BYTES))
