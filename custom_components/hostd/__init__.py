"""The hostd integration: one memory ledger for a home AI box."""

from homeassistant.config_entries import ConfigEntryState
from homeassistant.const import CONF_URL, Platform
from homeassistant.core import HomeAssistant, callback
from homeassistant.helpers import config_validation as cv
from homeassistant.helpers import device_registry as dr
from homeassistant.helpers import entity_registry as er
from homeassistant.helpers.typing import ConfigType

from .const import DOMAIN
from .coordinator import HostdConfigEntry, HostdCoordinator
from .entity import present_device_ids
from .services import async_setup_services

PLATFORMS = [Platform.BINARY_SENSOR, Platform.BUTTON, Platform.EVENT, Platform.SENSOR, Platform.SWITCH]
CONFIG_SCHEMA = cv.config_entry_only_config_schema(DOMAIN)


async def async_setup(hass: HomeAssistant, config: ConfigType) -> bool:
    """Register the actions, which exist whether or not a box answers."""
    async_setup_services(hass)
    return True


async def async_setup_entry(hass: HomeAssistant, entry: HostdConfigEntry) -> bool:
    """Set up one box."""
    coordinator = entry.runtime_data = HostdCoordinator(hass, entry)
    await coordinator.async_config_entry_first_refresh()

    @callback
    def register_box() -> None:
        """Its services and GPUs refer to it, so it comes first. An upgrade changes its version."""
        dr.async_get(hass).async_get_or_create(
            config_entry_id=entry.entry_id,
            identifiers={(DOMAIN, coordinator.data["id"])},
            name=coordinator.data["name"],
            model="hostd",
            sw_version=coordinator.data["version"],
            configuration_url=entry.data[CONF_URL],
        )

    register_box()
    entry.async_on_unload(coordinator.async_add_listener(register_box))
    await hass.config_entries.async_forward_entry_setups(entry, PLATFORMS)
    entry.async_create_background_task(hass, coordinator.async_follow(), f"follow {entry.title}")
    return True


async def async_unload_entry(hass: HomeAssistant, entry: HostdConfigEntry) -> bool:
    """Unload one box. Its background task, and so the stream, ends with the entry."""
    return await hass.config_entries.async_unload_platforms(entry, PLATFORMS)


async def async_remove_config_entry_device(
    hass: HomeAssistant, entry: HostdConfigEntry, device: dr.DeviceEntry
) -> bool:
    """Let the user delete a service or GPU that is gone. hostd cannot know whether it is gone for good."""
    if entry.state is not ConfigEntryState.LOADED:
        return (DOMAIN, entry.unique_id) not in device.identifiers
    coordinator = entry.runtime_data
    if any((DOMAIN, device_id) in device.identifiers for device_id in present_device_ids(coordinator.data)):
        return False
    entities = er.async_entries_for_device(er.async_get(hass), device.id, include_disabled_entities=True)
    coordinator.added_unique_ids -= {entity.unique_id for entity in entities}
    return True
