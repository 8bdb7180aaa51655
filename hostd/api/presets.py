"""The routes that list presets and schedules."""

from hostd.api.route import Route
from hostd.daemon.coordinator import Coordinator


class PresetRoutes:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def routes(self) -> list[Route]:
        return []
