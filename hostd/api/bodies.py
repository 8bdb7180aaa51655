"""Reading what a request sends."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError

from hostd._validation import problems
from hostd.errors import InvalidRequestError

_DEEPEST_NESTING = 32

_Model = TypeVar("_Model", bound=BaseModel)


async def json_object(request: web.Request) -> dict[str, Any]:
    return as_json_object(await request.read())


def as_json_object(data: bytes | bytearray) -> dict[str, Any]:
    try:
        body = json.loads(data or b"{}")
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise InvalidRequestError("the body should be a JSON object")
    level: list[Any] = [body]
    for _ in range(_DEEPEST_NESTING):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [each for values in inner for each in values if isinstance(each, dict | list)]):
            return body
    raise InvalidRequestError(f"the body is nested over {_DEEPEST_NESTING} deep, which no request needs")


def validated(model: type[_Model], fields: Mapping[str, Any]) -> _Model:
    try:
        return model.model_validate(dict(fields))
    except ValidationError as error:
        raise InvalidRequestError(
            "; ".join(f"{'.'.join(key)}: {what}" if key else what for key, what in problems(error))
        ) from None
