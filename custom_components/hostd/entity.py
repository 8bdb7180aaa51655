"""The three kinds of device, and entities that appear when their subject does."""

from collections.abc import Callable, Iterable
from typing import override

from homeassistant.core import callback
from homeassistant.helpers import device_registry as dr
from homeassistant.helpers.entity import Entity, EntityDescription
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback
from homeassistant.helpers.update_coordinator import CoordinatorEntity

from .const import DOMAIN
from .coordinator import HostdCoordinator
from .replies import Gpu, Service, Status

_SERVER_NAMES = {"vllm": "vLLM", "ollama": "Ollama", "llamacpp": "llama-server", "comfyui": "ComfyUI"}


def present_device_ids(status: Status) -> set[str]:
    """Return the identifiers of the box and of all that it has now."""
    services = {_service_id(status, service) for service in status["services"]}
    return {status["id"], *services, *(_gpu_id(status, gpu) for gpu in status["devices"])}


@callback
def async_add_as_they_appear(
    coordinator: HostdCoordinator,
    async_add_entities: AddConfigEntryEntitiesCallback,
    entities: Callable[[], Iterable[Entity]],
) -> None:
    """Add each of `entities` the first time that it is among them."""

    @callback
    def add_new() -> None:
        if new := [entity for entity in entities() if entity.unique_id not in coordinator.added_unique_ids]:
            coordinator.added_unique_ids.update(entity.unique_id for entity in new)
            async_add_entities(new)

    add_new()
    coordinator.config_entry.async_on_unload(coordinator.async_add_listener(add_new))


class HostdEntity(CoordinatorEntity[HostdCoordinator]):
    """An entity of the box itself."""

    _attr_has_entity_name = True

    def __init__(self, coordinator: HostdCoordinator, description: EntityDescription) -> None:
        """Belong to the box."""
        super().__init__(coordinator)
        self.entity_description = description
        self._attr_unique_id = f"{coordinator.data['id']}_{description.key}"
        self._attr_device_info = dr.DeviceInfo(identifiers={(DOMAIN, coordinator.data["id"])})

    def _belong_to(self, device_id: str, name: str, model: str | None, entry_type: dr.DeviceEntryType | None) -> None:
        coordinator = self.coordinator
        box = dr.async_get_device_id_by_identifier(
            coordinator.hass, (DOMAIN, coordinator.data["id"]), config_entry_id=coordinator.config_entry.entry_id
        )
        self._attr_unique_id = f"{device_id}_{self.entity_description.key}"
        self._attr_device_info = dr.DeviceInfo(
            identifiers={(DOMAIN, device_id)}, name=name, model=model, entry_type=entry_type, via_device_id=box
        )


class HostdServiceEntity(HostdEntity):
    """An entity of one model server."""

    def __init__(self, coordinator: HostdCoordinator, description: EntityDescription, service: Service) -> None:
        """Belong to the service."""
        super().__init__(coordinator, description)
        self._service_name = service["name"]
        model = _SERVER_NAMES.get(service["kind"], service["kind"])
        self._belong_to(_service_id(coordinator.data, service), service["name"], model, dr.DeviceEntryType.SERVICE)

    @property
    def service(self) -> Service | None:
        """Return the service, while the box lists it."""
        return next((each for each in self.coordinator.data["services"] if each["name"] == self._service_name), None)

    @property
    @override
    def available(self) -> bool:
        return super().available and self.service is not None


class HostdGpuEntity(HostdEntity):
    """An entity of one GPU."""

    def __init__(self, coordinator: HostdCoordinator, description: EntityDescription, gpu: Gpu) -> None:
        """Belong to the GPU."""
        super().__init__(coordinator, description)
        self._gpu_id = _gpu_id(coordinator.data, gpu)
        self._belong_to(self._gpu_id, f"{coordinator.data['name']} GPU {gpu['index']}", gpu["name"], None)

    @property
    def gpu(self) -> Gpu | None:
        """Return the GPU, while the box lists it."""
        status = self.coordinator.data
        return next((each for each in status["devices"] if _gpu_id(status, each) == self._gpu_id), None)

    @property
    @override
    def available(self) -> bool:
        return super().available and self.gpu is not None


def _service_id(status: Status, service: Service) -> str:
    return f"{status['id']}_service_{service['name']}"


def _gpu_id(status: Status, gpu: Gpu) -> str:
    return f"{status['id']}_gpu_{gpu['uuid'] or gpu['index']}"
