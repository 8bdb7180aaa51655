"""Proving to a caller that this box knows the caller's token, before the caller sends it.

Each side signs the caller's challenge and the box's address, keyed by the token's digest, which is all that the box
keeps. The caller signs the address that it dialled, and the box the one that the connection arrived at. So a stranger
who passes the challenge on from an address of its own gets nothing. Neither signature works as a token.
"""

import hmac
from collections.abc import Iterable
from ipaddress import ip_address
from typing import Annotated, TypedDict

from pydantic import Field

from hostd._validation import Model
from hostd.api.token_table import Token
from hostd.errors import ForbiddenError

_Hex256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class ProofRequest(Model):
    challenge: _Hex256
    signature: _Hex256  # says which token to prove, and keeps the box from signing for a caller that has none


class Proof(TypedDict):
    signature: str


def prove(asked: ProofRequest, tokens: Iterable[Token], host: str, port: int) -> Proof:
    address = ip_address(host.partition("%")[0])  # each side has its own name for an IPv6 zone

    def signature(token: Token, signer: str) -> str:
        text = f"hostd {signer} {asked.challenge} {address} {port}"
        return hmac.new(bytes.fromhex(token.digest), text.encode(), "sha256").hexdigest()

    for token in tokens:
        if hmac.compare_digest(signature(token, "caller"), asked.signature):
            return Proof(signature=signature(token, "box"))
    raise ForbiddenError("no token in force made that signature for this address; check the token, and use no proxy")
