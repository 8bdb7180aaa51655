"""The web page's files, which hold nothing of the box's and so need no token."""

from pathlib import Path

from aiohttp import web

from hostd.api.access import Access
from hostd.api.route import Route
from hostd.errors import NotFoundError

_FOLDER = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{what} 'none'" for what in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",  # with no trusted type allowed, text can never be parsed as HTML
)
_BROWSER_RULES = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class PageRoutes:
    def __init__(self) -> None:
        # Read now, so that an upgrade under a running daemon cannot give it a page that is newer than its API.
        self._files = {file.name: file.read_bytes() for file in _FOLDER.iterdir() if file.suffix in _MEDIA_TYPES}

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/", self.file, Access.ANYONE, "Show the web page", "text/html"),
            Route("GET", "/static/{name}", self.file, Access.ANYONE, "Get one of the page's files", "*/*"),
        ]

    async def file(self, request: web.Request) -> web.Response:
        name = request.match_info.get("name", "index.html")
        if name not in self._files:
            raise NotFoundError(f"the page has no file {name!r}")
        return web.Response(body=self._files[name], content_type=_MEDIA_TYPES[Path(name).suffix], charset="utf-8")


async def add_browser_rules(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_BROWSER_RULES)
