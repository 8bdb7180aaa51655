"""Reading what a request sends."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError

from hostd._validation import problems
from hostd.errors import InvalidRequestError

_Model = TypeVar("_Model", bound=BaseModel)


async def json_object(request: web.Request) -> dict[str, Any]:
    try:
        body = json.loads(await request.read() or b"{}")
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise InvalidRequestError("the body should be a JSON object")
    return body


def validated(model: type[_Model], fields: Mapping[str, Any]) -> _Model:
    try:
        return model.model_validate(dict(fields))
    except ValidationError as error:
        raise InvalidRequestError(
            "; ".join(f"{'.'.join(key)}: {what}" if key else what for key, what in problems(error))
        ) from None
