"""`/openapi.json`, made from the routes themselves so that the two cannot drift."""

import re
from collections.abc import Sequence
from functools import cached_property
from http import HTTPStatus
from typing import Any

from aiohttp import web

from hostd import __version__
from hostd.api.access import Access
from hostd.api.problems import PROBLEM_TYPE, Problem
from hostd.api.route import Route
from hostd.api.schemas import Schema, Schemas

_PARAMETER = re.compile(r"{(\w+)(?::([^}]+))?}")  # aiohttp's {name} or {name:pattern}
_ABOUT = (
    "Sizes are bytes and durations are seconds; requests may give text such as 24GiB or 10m. The socket needs no token."
)


class OpenApiRoutes:
    def __init__(self, others: Sequence[Route]) -> None:
        self._others = others

    def routes(self) -> list[Route]:
        return [Route("GET", "/openapi.json", self.show, Access.TOKEN, "Describe this API", dict[str, Any])]

    async def show(self, request: web.Request) -> web.Response:
        return web.json_response(self._document)

    @cached_property
    def _document(self) -> Schema:
        routes = [*self._others, *self.routes()]
        schemas = Schemas(model for route in routes for model in (*route.bodies, route.query) if model)
        paths: dict[str, Schema] = {}
        for route in routes:
            path = _PARAMETER.sub(r"{\1}", route.path)
            name = "_".join([route.method.lower(), *re.findall(r"\w+", path.removeprefix("/v1"))])
            paths.setdefault(path, {})[route.method.lower()] = {"operationId": name, **_operation(route, schemas)}
        return {
            "openapi": "3.1.0",
            "info": {"title": "hostd", "version": __version__, "description": _ABOUT},
            "paths": paths,
            "components": {
                "schemas": schemas.named,
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }


def _operation(route: Route, schemas: Schemas) -> Schema:
    in_path = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": {"type": "string", "pattern": f"^({pattern or '[^/]+'})$"},
        }
        for name, pattern in _PARAMETER.findall(route.path)
    ]
    query = schemas.fields_of(route.query) if route.query else {}
    problem = {"description": "An error", "content": {PROBLEM_TYPE: {"schema": schemas.of_reply(Problem)}}}
    operation = {
        "summary": route.summary,
        "description": _who_may(route),
        "security": [] if route.access is Access.ANYONE else [{"token": []}],
        "parameters": in_path + [{"name": name, "in": "query", "schema": schema} for name, schema in query.items()],
        "responses": {str(route.status): _success(route, schemas), "4XX": problem, "5XX": problem},
    }
    if route.bodies:
        options = list(map(schemas.of_request, route.bodies))
        operation["requestBody"] = {
            "required": all(any(each.is_required() for each in body.model_fields.values()) for body in route.bodies),
            "content": {"application/json": {"schema": {"anyOf": options} if options[1:] else options[0]}},
        }
    return operation


def _success(route: Route, schemas: Schemas) -> Schema:
    success: Schema = {"description": HTTPStatus(route.status).phrase}
    if isinstance(route.reply, str):
        success["content"] = {route.reply: {}}
    elif route.reply:
        success["content"] = {"application/json": {"schema": schemas.of_reply(route.reply)}}
    return success


def _who_may(route: Route) -> str:
    if route.access is Access.TOKEN:
        return "Any token may call this." if route.is_reading else "A read-only token may not call this."
    return "This needs no token." if route.access is Access.ANYONE else "Only the socket may call this."
