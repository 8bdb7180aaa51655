"""How lately and how often each service was used, as one score."""

_KEPT_PER_CHANGE = 0.85


class RecentUse:
    """It counts changes of model rather than time or requests.

    So a night's pause forgets nothing, and one long chat does not outweigh a model that is returned to again and again.
    """

    def __init__(self) -> None:
        self._scores: dict[str, float] = {}
        self._latest: str | None = None

    def note(self, service: str) -> None:
        if service != self._latest:
            self._latest = service
            self._scores = {name: score * _KEPT_PER_CHANGE for name, score in self._scores.items()}
            self._scores[service] = self.score(service) + 1

    def score(self, service: str) -> float:
        return self._scores.get(service, 0)
