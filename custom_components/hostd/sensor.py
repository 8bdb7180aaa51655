"""Sensors for the box's memory, its services and its GPUs."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, override

from propcache.api import cached_property

from homeassistant.components.sensor import SensorDeviceClass, SensorEntity, SensorEntityDescription, SensorStateClass
from homeassistant.const import UnitOfInformation, UnitOfPower, UnitOfRatio, UnitOfTemperature, UnitOfTime
from homeassistant.core import HomeAssistant
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback

from .const import HOST_POOL
from .coordinator import HostdConfigEntry
from .entity import HostdEntity, HostdGpuEntity, HostdServiceEntity, async_add_as_they_appear
from .job_sensors import job_sensors
from .replies import Gpu, Pool, Service, Status
from .steady import CATCH_UP_S, Steady

PARALLEL_UPDATES = 0

_MIB = 1024 * 1024
_USE_GAP_S = 60.0  # or each request to a busy service would write two states


@dataclass(frozen=True, kw_only=True)
class Figure[Subject](SensorEntityDescription):
    """A number that is read from the status, or from a part of it."""

    read: Callable[[Subject], float | None]
    noise: float = 0
    catch_up_s: float = CATCH_UP_S
    state_class: SensorStateClass = SensorStateClass.MEASUREMENT


def _size[Subject](key: str, read: Callable[[Subject], int | None], noise_mib: int = 128) -> Figure[Subject]:
    return Figure(
        key=key,
        translation_key=key,
        read=read,
        noise=noise_mib * _MIB,
        device_class=SensorDeviceClass.DATA_SIZE,
        native_unit_of_measurement=UnitOfInformation.BYTES,
        suggested_unit_of_measurement=UnitOfInformation.GIBIBYTES,
        suggested_display_precision=1,
    )


BOX_FIGURES: tuple[Figure[Status], ...] = (
    _size("grantable_memory", lambda status: status["memory"]["grantable_bytes"]),
    _size("available_memory", lambda status: status["memory"]["available_bytes"]),
    _size("promised_memory", lambda status: status["memory"]["promised_bytes"], noise_mib=32),
    Figure(
        key="memory_pressure",
        translation_key="memory_pressure",
        read=lambda status: None if (percent := status["memory"]["pressure_percent"]) is None else round(percent),
        noise=2,
        native_unit_of_measurement=UnitOfRatio.PERCENTAGE,
    ),
    Figure(key="jobs_running", translation_key="jobs_running", read=lambda status: status["jobs_running"]),
    Figure(key="jobs_waiting", translation_key="jobs_waiting", read=lambda status: status["jobs_queued"]),
)
SERVICE_FIGURES: tuple[Figure[Service], ...] = (
    _size("memory_share", lambda service: service["share_bytes"], noise_mib=0),
    _size("memory_used", lambda service: service["used_bytes"]),
    Figure(
        key="start_time",
        translation_key="start_time",
        read=lambda service: round(start["ready_s"], 1) if (start := service["last_start"]) else None,
        device_class=SensorDeviceClass.DURATION,
        native_unit_of_measurement=UnitOfTime.SECONDS,
        suggested_display_precision=0,
    ),
)
# hostd 0.2.0 reports none of the next three.
SIZE: Figure[Service] = _size("size", lambda service: service.get("size_bytes"))
REQUESTS: Figure[Service] = Figure(
    key="requests",
    translation_key="requests",
    read=lambda service: service.get("requests"),
    noise=math.inf,
    catch_up_s=_USE_GAP_S,
    state_class=SensorStateClass.TOTAL_INCREASING,
)
LAST_USED = SensorEntityDescription(
    key="last_used", translation_key="last_used", device_class=SensorDeviceClass.TIMESTAMP
)
SERVICE_STATE = SensorEntityDescription(
    key="state",
    translation_key="service_state",
    device_class=SensorDeviceClass.ENUM,
    options=["starting", "ready", "asleep", "lent", "stuck", "down"],
)
GPU_FIGURES: tuple[Figure[Gpu], ...] = (
    Figure(
        key="load",
        translation_key="gpu_load",
        # A desktop keeps an idle GPU flickering between 0 and a few percent.
        read=lambda gpu: None if (percent := gpu["utilization_percent"]) is None else percent // 5 * 5,
        noise=5,
        native_unit_of_measurement=UnitOfRatio.PERCENTAGE,
    ),
    Figure(
        key="temperature",
        read=lambda gpu: gpu["temperature_c"],
        noise=2,
        device_class=SensorDeviceClass.TEMPERATURE,
        native_unit_of_measurement=UnitOfTemperature.CELSIUS,
        suggested_display_precision=0,
    ),
    Figure(
        key="power",
        read=lambda gpu: gpu["power_w"],
        noise=5,
        device_class=SensorDeviceClass.POWER,
        native_unit_of_measurement=UnitOfPower.WATT,
        suggested_display_precision=0,
    ),
)
CARD_MEMORY: Figure[Pool] = _size("grantable_memory", lambda pool: pool["grantable_bytes"])


async def async_setup_entry(
    hass: HomeAssistant, entry: HostdConfigEntry, async_add_entities: AddConfigEntryEntitiesCallback
) -> None:
    """Add the sensors."""
    coordinator = entry.runtime_data

    def of_parts() -> Iterator[SensorEntity]:
        for service in coordinator.data["services"]:
            yield ServiceStateSensor(coordinator, SERVICE_STATE, service)
            yield from (ServiceSensor(coordinator, figure, service) for figure in SERVICE_FIGURES)
            if "requests" in service:
                yield from (ServiceSensor(coordinator, figure, service) for figure in (SIZE, REQUESTS))
                yield LastUsedSensor(coordinator, LAST_USED, service)
        for gpu in coordinator.data["devices"]:
            yield from (GpuSensor(coordinator, figure, gpu) for figure in GPU_FIGURES)
            if gpu["pool"] != HOST_POOL:
                yield CardSensor(coordinator, CARD_MEMORY, gpu)

    async_add_entities([*(BoxSensor(coordinator, figure) for figure in BOX_FIGURES), *job_sensors(coordinator)])
    async_add_as_they_appear(coordinator, async_add_entities, of_parts)


class FigureSensor[Subject](SensorEntity):
    """Shows a figure without its noise."""

    entity_description: Figure[Subject]

    @abstractmethod
    def subject(self) -> Subject | None:
        """Return what the figure is read from."""

    @cached_property
    def _steady(self) -> Steady:
        return Steady(self.entity_description.noise, self.entity_description.catch_up_s)

    @property
    @override
    def native_value(self) -> float | None:
        subject = self.subject()
        return self._steady.show(None if subject is None else self.entity_description.read(subject), time.monotonic())


class BoxSensor(HostdEntity, FigureSensor[Status]):
    """A figure of the whole box."""

    @override
    def subject(self) -> Status:
        return self.coordinator.data


class ServiceSensor(HostdServiceEntity, FigureSensor[Service]):
    """A figure of one service."""

    @override
    def subject(self) -> Service | None:
        return self.service


class GpuSensor(HostdGpuEntity, FigureSensor[Gpu]):
    """A figure of one GPU."""

    @override
    def subject(self) -> Gpu | None:
        return self.gpu


class CardSensor(HostdGpuEntity, FigureSensor[Pool]):
    """A figure of a discrete card's own memory."""

    @override
    def subject(self) -> Pool | None:
        gpu = self.gpu
        return next((pool for pool in self.coordinator.data["pools"] if gpu and pool["name"] == gpu["pool"]), None)


class ServiceStateSensor(HostdServiceEntity, SensorEntity):
    """A service's state."""

    @property
    @override
    def native_value(self) -> str | None:
        service = self.service
        state = service and ("lent" if service["lent"] else service["state"])
        return state if state in (self.options or ()) else None  # a newer hostd may have more

    @property
    @override
    def extra_state_attributes(self) -> dict[str, Any] | None:
        service = self.service
        return service and {"on_demand": service.get("on_demand", False), "models": sorted(service.get("models", []))}


class LastUsedSensor(HostdServiceEntity, SensorEntity):
    """When a service was last used, to within a minute."""

    @cached_property
    def _steady(self) -> Steady:
        return Steady(noise=_USE_GAP_S)

    @property
    @override
    def native_value(self) -> datetime | None:
        used_at = self._steady.show(self.service.get("last_used_at") if self.service else None, time.monotonic())
        return None if used_at is None else datetime.fromtimestamp(used_at, UTC)
