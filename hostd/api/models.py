"""The routes about models: whether one fits, and what `tune` found."""

from hostd.api.route import Route
from hostd.daemon.coordinator import Coordinator


class ModelRoutes:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def routes(self) -> list[Route]:
        return []
