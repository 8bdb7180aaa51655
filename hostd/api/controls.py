"""The owner's controls: pausing, holding memory, and starting and stopping services."""

from hostd.api.route import Route
from hostd.daemon.coordinator import Coordinator


class ControlRoutes:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def routes(self) -> list[Route]:
        return []
