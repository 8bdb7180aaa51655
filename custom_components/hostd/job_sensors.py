"""Sensors that follow from the jobs."""

import time
from typing import Any, override

from homeassistant.components.sensor import RestoreSensor, SensorEntity, SensorEntityDescription, SensorStateClass
from homeassistant.const import MAX_LENGTH_STATE_STATE
from homeassistant.core import callback
from homeassistant.helpers.dispatcher import async_dispatcher_connect

from .coordinator import HostdCoordinator
from .entity import HostdEntity
from .happenings import Happening, Topic

REWORDING_GAP_S = 30.0


def job_sensors(coordinator: HostdCoordinator) -> list[SensorEntity]:
    """Return one of each."""
    fallbacks = SensorEntityDescription(
        key="cpu_fallbacks", translation_key="cpu_fallbacks", state_class=SensorStateClass.TOTAL_INCREASING
    )
    return [
        WaitReasonSensor(coordinator, SensorEntityDescription(key="wait_reason", translation_key="wait_reason")),
        LastEncoderSensor(coordinator, SensorEntityDescription(key="last_encoder", translation_key="last_encoder")),
        FallbackSensor(coordinator, fallbacks),
    ]


class WaitReasonSensor(HostdEntity, SensorEntity):
    """Why the first job in line waits, in hostd's own words."""

    _attr_native_value = "none"
    _shown: dict[str, Any] | None = None
    _shown_at = 0.0

    @override
    async def async_added_to_hass(self) -> None:
        await super().async_added_to_hass()
        self._look()

    @callback
    @override
    def _handle_coordinator_update(self) -> None:
        self._look()
        super()._handle_coordinator_update()

    def _look(self) -> None:
        """The words hold live readings, so the same wait is reworded only now and then."""
        job, now = self.coordinator.jobs.first_waiting, time.monotonic()
        reason = job["reason"] if job else None
        wait = {"job_id": job["id"], "name": job["name"], "code": reason["code"]} if job and reason else {}
        if wait != self._shown or now - self._shown_at >= REWORDING_GAP_S:
            self._shown, self._shown_at = wait, now
            self._attr_native_value = reason["message"][:MAX_LENGTH_STATE_STATE] if reason else "none"
            self._attr_extra_state_attributes = wait


class LastEncoderSensor(HostdEntity, RestoreSensor):
    """The encoder that last made video."""

    @override
    async def async_added_to_hass(self) -> None:
        await super().async_added_to_hass()
        if (restored := await self.async_get_last_sensor_data()) is not None:
            self._attr_native_value = restored.native_value

    @property
    @override
    def native_value(self) -> str | None:
        job = self.coordinator.jobs.last_encode
        encoder = job["encoder"] if job else self._attr_native_value
        return encoder if isinstance(encoder, str) else None


class FallbackSensor(HostdEntity, RestoreSensor):
    """How many times an encode has fallen back to the CPU."""

    _attr_native_value: int = 0

    @override
    async def async_added_to_hass(self) -> None:
        await super().async_added_to_hass()
        if (restored := await self.async_get_last_sensor_data()) and isinstance(restored.native_value, int):
            self._attr_native_value = restored.native_value
        self.async_on_remove(async_dispatcher_connect(self.hass, self.coordinator.happened, self._count))

    @callback
    def _count(self, happening: Happening) -> None:
        if happening.topic is Topic.ENCODER:
            self._attr_native_value += 1
            self.async_write_ha_state()
