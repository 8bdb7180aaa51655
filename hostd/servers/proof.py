"""Proving that a server works, by a real request to its OpenAI-style API. Its health route can lie."""

from http import HTTPStatus
from typing import Any

from hostd.servers.server import Server, ServiceError

CERTAIN_PROMPT = "1, 2, 3, 4, 5, 6, 7,"  # rounding cannot change its next token, so two answers can be compared
SHORT_PROMPT = "1"  # for when any answer will do, since a caller waits for the proof


async def first_token(server: Server, model: str, prompt: str) -> str | None:
    """Return the token that the model generates. One that only embeds or ranks gives None."""
    failure = None
    try:
        reply = await _ask(server, "completions", {"model": model, "prompt": prompt, "max_tokens": 1, "temperature": 0})
        return str(reply["choices"][0]["text"])
    except _NotThatKindOfModelError:
        pass
    except ServiceError as error:
        if error.status != HTTPStatus.INTERNAL_SERVER_ERROR:  # which is llama-server's answer for an embedding model
            raise
        failure = error
    try:
        await _ask(server, "embeddings", {"model": model, "input": prompt})
    except _NotThatKindOfModelError:
        if failure:
            raise failure from None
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
