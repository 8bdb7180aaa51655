"""Proving that a server works, by a real request to its OpenAI-style API. Its health route can lie."""

from contextlib import suppress
from http import HTTPStatus
from typing import Any

from hostd.servers.server import Server, ServiceError

_PROMPT = "1, 2, 3, 4, 5, 6, 7,"  # so certain a next token that rounding cannot change it


async def first_token(server: Server, model: str) -> str | None:
    """Return the token that the model generates. One that only embeds or ranks gives None."""
    with suppress(_NotThatKindOfModelError):
        reply = await _ask(
            server, "completions", {"model": model, "prompt": _PROMPT, "max_tokens": 1, "temperature": 0}
        )
        return str(reply["choices"][0]["text"])
    with suppress(_NotThatKindOfModelError):
        await _ask(server, "embeddings", {"model": model, "input": _PROMPT})
    return None


class _NotThatKindOfModelError(Exception):
    pass


async def _ask(server: Server, route: str, body: dict[str, object]) -> Any:
    try:
        return await server.post(f"/v1/{route}", body)
    except ServiceError as error:
        if error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.NOT_IMPLEMENTED):
            raise _NotThatKindOfModelError from None
        raise
