"""All the routes, behind the check of who may call each."""

from aiohttp import web
from aiohttp.typedefs import Middleware

from hostd.api.access import Access, Handler, authorised, is_on_socket, require_socket
from hostd.api.controls import ControlRoutes
from hostd.api.jobs import JobRoutes
from hostd.api.leases import LeaseRoutes
from hostd.api.models import ModelRoutes
from hostd.api.openapi import OpenApiRoutes
from hostd.api.overview import OverviewRoutes
from hostd.api.page import PageRoutes, add_browser_rules
from hostd.api.planning import PlanningRoutes
from hostd.api.presets import PresetRoutes
from hostd.api.problems import as_problems
from hostd.api.route import Route
from hostd.api.sign_in import SignInRoutes
from hostd.api.token_table import TokenBook
from hostd.api.tokens import TokenRoutes
from hostd.core.units import MIB
from hostd.daemon.admission.scheduler import Coordinator

_LARGEST_BODY_BYTES = 4 * MIB  # above the kernel's own limit on a command line and its environment


def application(coordinator: Coordinator, overview: OverviewRoutes, tokens: TokenBook) -> web.Application:
    routes = [
        *overview.routes(),
        *LeaseRoutes(coordinator).routes(),
        *JobRoutes(coordinator).routes(),
        *PlanningRoutes(coordinator).routes(),
        *ModelRoutes(coordinator).routes(),
        *ControlRoutes(coordinator).routes(),
        *PresetRoutes(coordinator).routes(),
        *TokenRoutes(tokens).routes(),
        *SignInRoutes(tokens).routes(),
        *PageRoutes().routes(),
    ]
    served = web.Application(client_max_size=_LARGEST_BODY_BYTES)
    added = {
        served.router.add_route(method, route.path, route.handler): route
        for route in [*routes, *OpenApiRoutes(routes).routes()]
        for method in (("GET", "HEAD") if route.method == "GET" else (route.method,))
    }
    served.middlewares.extend([as_problems, _guard(tokens, added)])
    served.on_response_prepare.append(add_browser_rules)
    return served


def _guard(tokens: TokenBook, routes: dict[web.AbstractRoute, Route]) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        route = routes.get(request.match_info.route)  # an unknown route needs a token too, so that it tells nothing
        if is_on_socket(request) or (route and route.access is Access.ANYONE):
            return await handler(request)
        with authorised(request, tokens, is_reading=route is None or route.is_reading):
            if route and route.access is Access.SOCKET:
                require_socket(request, "use this route")
            return await handler(request)

    return check
