"""Switches to pause admissions, and to wake, sleep, start or stop services."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, override

from homeassistant.components.switch import SwitchEntity, SwitchEntityDescription
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import HostdConfigEntry
from .entity import HostdEntity, HostdServiceEntity, async_add_as_they_appear
from .replies import Service

PARALLEL_UPDATES = 0


@dataclass(frozen=True, kw_only=True)
class Control(SwitchEntityDescription):
    """Two opposite actions on a service."""

    on_action: str
    off_action: str
    off_when: frozenset[str]  # goals and states

    def is_allowed(self, service: Service) -> bool:
        """Say whether the service's config allows both."""
        return {self.on_action, self.off_action} <= set(service["actions"])


_OFF = frozenset({"stopped", "down"})

PAUSE = SwitchEntityDescription(key="pause_admissions", translation_key="pause_admissions")
CONTROLS = (
    Control(
        key="awake", translation_key="awake", on_action="wake", off_action="sleep", off_when=_OFF | {"asleep", "lent"}
    ),
    Control(key="running", translation_key="running", on_action="start", off_action="stop", off_when=_OFF),
)


async def async_setup_entry(
    hass: HomeAssistant, entry: HostdConfigEntry, async_add_entities: AddConfigEntryEntitiesCallback
) -> None:
    """Add the switches."""
    coordinator = entry.runtime_data

    def of_services() -> Iterator[ServiceSwitch]:
        for service in coordinator.data["services"]:
            yield from (ServiceSwitch(coordinator, each, service) for each in CONTROLS if each.is_allowed(service))

    async_add_entities([PauseSwitch(coordinator, PAUSE)])
    async_add_as_they_appear(coordinator, async_add_entities, of_services)


class PauseSwitch(HostdEntity, SwitchEntity):
    """On while hostd admits no new work."""

    @property
    @override
    def is_on(self) -> bool:
        return self.coordinator.data["paused"]

    @override
    async def async_turn_on(self, **kwargs: Any) -> None:
        with self.coordinator.acting() as client:
            await client.set_paused(True)

    @override
    async def async_turn_off(self, **kwargs: Any) -> None:
        with self.coordinator.acting() as client:
            await client.set_paused(False)


class ServiceSwitch(HostdServiceEntity, SwitchEntity):
    """Shows where hostd is taking the service, which can take minutes, and otherwise where it is."""

    entity_description: Control

    @property
    @override
    def available(self) -> bool:
        return super().available and self.service is not None and self.entity_description.is_allowed(self.service)

    @property
    @override
    def is_on(self) -> bool:
        service = self.service
        return service is not None and (service["goal"] or service["state"]) not in self.entity_description.off_when

    @override
    async def async_turn_on(self, **kwargs: Any) -> None:
        with self.coordinator.acting() as client:
            await client.control(self._service_name, self.entity_description.on_action)

    @override
    async def async_turn_off(self, **kwargs: Any) -> None:
        with self.coordinator.acting() as client:
            await client.control(self._service_name, self.entity_description.off_action)
