"""Whether hostd has something to warn of."""

from typing import Any, override

from homeassistant.components.binary_sensor import (
    BinarySensorDeviceClass,
    BinarySensorEntity,
    BinarySensorEntityDescription,
)
from homeassistant.const import EntityCategory
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import HostdConfigEntry
from .entity import HostdEntity

PARALLEL_UPDATES = 0

PROBLEM = BinarySensorEntityDescription(
    key="problem",
    translation_key="problem",
    device_class=BinarySensorDeviceClass.PROBLEM,
    entity_category=EntityCategory.DIAGNOSTIC,
)


async def async_setup_entry(
    hass: HomeAssistant, entry: HostdConfigEntry, async_add_entities: AddConfigEntryEntitiesCallback
) -> None:
    """Add the binary sensor."""
    async_add_entities([ProblemSensor(entry.runtime_data, PROBLEM)])


class ProblemSensor(HostdEntity, BinarySensorEntity):
    """On while `hostd status` shows a warning."""

    @property
    @override
    def is_on(self) -> bool:
        return bool(self.coordinator.data["warnings"])

    @property
    @override
    def extra_state_attributes(self) -> dict[str, Any]:
        """Only the codes, because the words hold live readings."""
        return {"codes": sorted({warning["code"] for warning in self.coordinator.data["warnings"]})}
