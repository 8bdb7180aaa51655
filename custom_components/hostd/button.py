"""Buttons that run a preset, restart a service, or wake one now."""

from collections.abc import Iterator
from typing import Any, override

from homeassistant.components.button import ButtonDeviceClass, ButtonEntity, ButtonEntityDescription
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback
from homeassistant.util import dt as dt_util

from .coordinator import HostdConfigEntry, HostdCoordinator
from .entity import HostdEntity, HostdServiceEntity, async_add_as_they_appear
from .replies import Borrower, Preset, Service

PARALLEL_UPDATES = 0

RESTART = ButtonEntityDescription(key="restart", device_class=ButtonDeviceClass.RESTART)
WAKE_NOW = ButtonEntityDescription(key="wake_now", translation_key="wake_now")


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
        yield from (WakeNowButton(coordinator, WAKE_NOW, each) for each in coordinator.data["services"] if _wakes(each))

    async_add_as_they_appear(coordinator, async_add_entities, buttons)


def _restarts(service: Service) -> bool:
    return "start" in service["actions"] and "on_demand" in service  # hostd 0.2.0 has neither that field nor restarts


def _wakes(service: Service) -> bool:
    return "wake" in service["actions"] and "pinned_until" in service  # hostd 0.2.0 would ignore the "now"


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


class WakeNowButton(HostdServiceEntity, ButtonEntity):
    """Wakes a service and keeps it up for an hour. Its attributes say whose work had the memory at the last press."""

    @property
    @override
    def available(self) -> bool:
        return super().available and self.service is not None and _wakes(self.service)

    @override
    async def async_press(self) -> None:
        with self.coordinator.acting() as client:
            woken = await client.wake_now(self._service_name)
        self._attr_extra_state_attributes = {
            "interrupted": [each["name"] for each in woken["interrupted"]],
            "awaited": [_described(each) for each in woken["awaited"]],
        }
        self.async_write_ha_state()


def _described(borrower: Borrower) -> dict[str, Any]:
    ends_at = dt_util.utc_from_timestamp(borrower["ends_at"]).isoformat() if borrower["ends_at"] else None
    return {**borrower, "ends_at": ends_at}
