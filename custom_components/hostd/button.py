"""Buttons that run a preset, or restart a service."""

from collections.abc import Iterator
from typing import override

from homeassistant.components.button import ButtonDeviceClass, ButtonEntity, ButtonEntityDescription
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import HostdConfigEntry, HostdCoordinator
from .entity import HostdEntity, HostdServiceEntity, async_add_as_they_appear
from .replies import Preset, Service

PARALLEL_UPDATES = 0

RESTART = ButtonEntityDescription(key="restart", device_class=ButtonDeviceClass.RESTART)


async def async_setup_entry(
    hass: HomeAssistant, entry: HostdConfigEntry, async_add_entities: AddConfigEntryEntitiesCallback
) -> None:
    """Add the buttons."""
    coordinator = entry.runtime_data

    def buttons() -> Iterator[ButtonEntity]:
        yield from (PresetButton(coordinator, each) for each in coordinator.presets.values())
        yield from (
            RestartButton(coordinator, RESTART, each) for each in coordinator.data["services"] if _restarts(each)
        )

    async_add_as_they_appear(coordinator, async_add_entities, buttons)


def _restarts(service: Service) -> bool:
    return "start" in service["actions"] and "on_demand" in service  # hostd 0.2.0 has neither that field nor restarts


class PresetButton(HostdEntity, ButtonEntity):
    """Runs a preset with its defaults."""

    def __init__(self, coordinator: HostdCoordinator, preset: Preset) -> None:
        """Start disabled if the preset needs a parameter, which a press cannot give."""
        description = ButtonEntityDescription(
            key=f"preset_{preset['name']}",
            translation_key="preset",
            translation_placeholders={"preset": preset["name"]},
            entity_registry_enabled_default=not any(parameter["required"] for parameter in preset["params"]),
        )
        super().__init__(coordinator, description)
        self._preset = preset["name"]

    @property
    @override
    def available(self) -> bool:
        return super().available and self._preset in self.coordinator.presets

    @override
    async def async_press(self) -> None:
        with self.coordinator.acting() as client:
            await client.run_preset(self._preset, {})


class RestartButton(HostdServiceEntity, ButtonEntity):
    """Restarts a service once its running requests have ended."""

    @property
    @override
    def available(self) -> bool:
        return super().available and self.service is not None and _restarts(self.service)

    @override
    async def async_press(self) -> None:
        with self.coordinator.acting() as client:
            await client.control(self._service_name, "restart")
