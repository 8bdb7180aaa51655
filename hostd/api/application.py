"""Serving routes, each behind the check of who may call it."""

from collections.abc import Sequence

from aiohttp import web

from hostd import __version__
from hostd.api.access import Access, authorised, is_on_socket, require_socket
from hostd.api.openapi import OpenApiRoutes
from hostd.api.page import add_browser_rules
from hostd.api.problems import as_problems
from hostd.api.route import Route
from hostd.api.token_table import TokenTable
from hostd.core.units import MIB
from hostd.replies import VERSION_HEADER

_LARGEST_BODY_BYTES = 4 * MIB  # above the kernel's own limit on a command line and its environment


def application(routes: Sequence[Route], tokens: TokenTable) -> web.Application:
    """It uses no middleware, because aiohttp caches that for good, and would keep each old daemon after a reload."""
    router = web.UrlDispatcher()
    added = {
        router.add_route(method, route.path, route.handler): route
        for route in [*routes, *OpenApiRoutes(routes).routes()]
        for method in (("GET", "HEAD") if route.method == "GET" else (route.method,))
    }

    async def dispatch(request: web.Request) -> web.StreamResponse:
        match = await router.resolve(request)
        request.match_info.update(match)
        route = added.get(match.route)  # an unknown route needs a token too, so that it tells nothing
        if is_on_socket(request) or (route and route.access is Access.ANYONE):
            return await match.handler(request)
        with authorised(request, tokens, is_reading=route is None or route.is_reading):
            if route and route.access is Access.SOCKET:
                require_socket(request, "use this route")
            return await match.handler(request)

    served = web.Application(client_max_size=_LARGEST_BODY_BYTES)
    served.router.add_route("*", "/{anything:(?s:.*)}", as_problems(dispatch))
    served.on_response_prepare.extend([add_browser_rules, _add_version])
    return served


async def _add_version(request: web.Request, response: web.StreamResponse) -> None:
    if is_on_socket(request):
        response.headers[VERSION_HEADER] = __version__
