"""One route: who may call it, what it takes and what it answers."""

from dataclasses import dataclass

from pydantic import BaseModel

from hostd.api.access import Access, Handler


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    access: Access
    summary: str
    reply: object = None  # a type from `hostd.replies`, or a media type; None for an empty reply
    bodies: tuple[type[BaseModel], ...] = ()  # the models that validate the body; any one of them will do
    query: type[BaseModel] | None = None
    status: int = 200
    changes_nothing: bool = False  # on the box; a read-only token may then call it, though it is not a GET

    @property
    def is_reading(self) -> bool:
        return self.method == "GET" or self.changes_nothing
