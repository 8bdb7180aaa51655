"""Any server that speaks HTTP. It is ready once its health route answers, and busy while a gateway says so."""

from http import HTTPStatus

from hostd.config.services import GENERIC
from hostd.servers.protocol import Adapter, Observation, Traffic
from hostd.servers.server import Server, ServiceError

_USUAL_HEALTH = "/health"


class Generic(Adapter):
    kind = GENERIC
    idles_quietly = False

    async def observe(self, server: Server) -> Observation:
        named = server.config.health if server.config else None
        try:
            await server.text(named or _USUAL_HEALTH)
        except ServiceError as error:
            if named or error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
                raise
            await server.text("/v1/models")
        return Observation()

    def classify(self, method: str, path: str) -> Traffic:
        """Any other request may be work, as a GET that speaks a text is."""
        return Traffic.WATCH if path in (_USUAL_HEALTH, "/metrics") else Traffic.WORK


ADAPTER = Generic()
