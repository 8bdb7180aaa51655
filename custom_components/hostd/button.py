"""A button for each preset."""

from typing import override

from homeassistant.components.button import ButtonEntity, ButtonEntityDescription
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import HostdConfigEntry, HostdCoordinator
from .entity import HostdEntity, async_add_as_they_appear
from .replies import Preset

PARALLEL_UPDATES = 0


async def async_setup_entry(
    hass: HomeAssistant, entry: HostdConfigEntry, async_add_entities: AddConfigEntryEntitiesCallback
) -> None:
    """Add the buttons."""
    coordinator = entry.runtime_data
    async_add_as_they_appear(
        coordinator,
        async_add_entities,
        lambda: (PresetButton(coordinator, each) for each in coordinator.presets.values()),
    )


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
