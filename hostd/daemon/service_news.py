"""Telling the log and the listeners when a service changes."""

import logging
from collections.abc import Iterable

from hostd.api import views
from hostd.core.ledger import Ledger
from hostd.daemon.events import Events
from hostd.servers.service import Service

_log = logging.getLogger(__name__)


class ServiceNews:
    def __init__(self, events: Events) -> None:
        self._events = events
        self._told: dict[str, tuple[object, ...]] = {}

    def tell(self, services: Iterable[Service], ledger: Ledger) -> None:
        earlier, self._told = self._told, {}
        for service in services:
            view = views.service(service, ledger)
            told = self._told[service.name] = (view["state"], view["goal"], view["changing"], view["detail"])
            if told[:1] != earlier.get(service.name, ())[:1]:
                _log.info("%s is %s", service.name, view["state"])
            if told != earlier.get(service.name):
                self._events.publish("service", view)
