"""Events of jobs, encoders, services, streams and swaps."""

from typing import override

from homeassistant.components.event import EventEntity, EventEntityDescription
from homeassistant.core import HomeAssistant, callback
from homeassistant.helpers.dispatcher import async_dispatcher_connect
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .coordinator import HostdConfigEntry
from .entity import HostdEntity
from .happenings import EVENT_TYPES, Happening

PARALLEL_UPDATES = 0

EVENTS = tuple(
    EventEntityDescription(key=topic.value, translation_key=topic.value, event_types=types)
    for topic, types in EVENT_TYPES.items()
)


async def async_setup_entry(
    hass: HomeAssistant, entry: HostdConfigEntry, async_add_entities: AddConfigEntryEntitiesCallback
) -> None:
    """Add an event entity for each topic."""
    async_add_entities(HostdEvent(entry.runtime_data, description) for description in EVENTS)


class HostdEvent(HostdEntity, EventEntity):
    """All of a box's events on one topic, so that an automation also covers services that come later."""

    @override
    async def async_added_to_hass(self) -> None:
        await super().async_added_to_hass()
        self.async_on_remove(async_dispatcher_connect(self.hass, self.coordinator.happened, self._fire))

    @callback
    def _fire(self, happening: Happening) -> None:
        if happening.topic == self.entity_description.key:
            self._trigger_event(happening.type, happening.details)
            self.async_write_ha_state()
