"""The readings of the box and its GPUs, and what they cost the recorder."""

import copy
import random

import pytest
from homeassistant.const import EVENT_STATE_CHANGED
from pytest_homeassistant_custom_component.common import async_capture_events

from custom_components.hostd.steady import CATCH_UP_S, Steady
from hostd.core.units import GIB, MIB
from tests.home_assistant.home import BOX, eventually


async def test_the_sensors_show_what_the_box_reads(home, box, nvml):
    nvml.be_a_card(32 * GIB, used_bytes=8 * GIB)
    await home.start(memory={"floor": "1TiB"})
    await home.sees(f"sensor.{BOX}_gpu_0_temperature", "44")
    card = next(pool for pool in box.client.status()["pools"] if pool["name"] != "host")
    readings = {"gpu_0_load": 0, "gpu_0_power": 11.17, "grantable_memory": 0}
    for name, value in (readings | {"gpu_0_grantable_memory": card["grantable_bytes"] / GIB}).items():
        assert float(home.state(f"sensor.{BOX}_{name}")) == pytest.approx(value, abs=0.05)
    available = f"sensor.{BOX}_available_memory"
    await eventually(lambda: abs(float(home.state(available)) - box.memory()["available_bytes"] / GIB) < 0.5)
    assert home.hass.states.get(available).attributes["unit_of_measurement"] == "GiB"
    assert "floor_too_high" in (await home.sees(f"binary_sensor.{BOX}_problem", "on")).attributes["codes"]

    nvml.be_a_card(32 * GIB, used_bytes=12 * GIB)
    smaller = pytest.approx(card["grantable_bytes"] / GIB - 4)
    await eventually(lambda: float(home.state(f"sensor.{BOX}_gpu_0_grantable_memory")) == smaller)


async def test_an_idle_boxs_restless_readings_write_no_states(home, box, nvml):
    """The machine under the tests is not idle, so this replays one real status with an idle box's jitter."""
    await home.start()
    await home.sees(f"sensor.{BOX}_gpu_0_temperature", "44")
    box.client.pause()
    box.submit(["true"])
    await home.sees(f"sensor.{BOX}_jobs_waiting", "1")
    await eventually(lambda: home.entry.runtime_data.jobs.first_waiting)
    coordinator, dice = home.entry.runtime_data, random.Random(1)
    idle = coordinator.data

    def jittered(memory_bytes):
        status = copy.deepcopy(idle)
        for key in ("available_bytes", "grantable_bytes"):
            status["memory"][key] = memory_bytes + dice.randint(-60, 60) * MIB
        status["memory"]["pressure_percent"] = dice.uniform(0, 0.4)
        jitter = {"utilization_percent": (0, 3), "temperature_c": (43, 45), "power_w": (9, 13)}
        status["devices"][0] |= {key: dice.randint(*span) for key, span in jitter.items()}
        coordinator.jobs.first_waiting["reason"]["message"] = f"needs {dice.randint(1, 999)} MiB more memory"
        return status

    for memory_bytes in (GIB, 100 * GIB):
        coordinator.async_set_updated_data(jittered(memory_bytes))
    changes = async_capture_events(home.hass, EVENT_STATE_CHANGED)
    for _ in range(200):
        coordinator.async_set_updated_data(jittered(100 * GIB))
    assert changes == []
    coordinator.async_set_updated_data(jittered(99 * GIB))
    assert {each.data["entity_id"] for each in changes} == {
        f"sensor.{BOX}_{x}_memory" for x in ("available", "grantable")
    }


def test_a_small_move_shows_late_and_zero_and_unknown_show_at_once():
    steady = Steady(noise=10)
    readings = [
        (100, 0),
        (105, 1),
        (111, 2),
        (112, 3),
        (112, 3 + CATCH_UP_S),
        (None, 700),
        (3, 701),
        (0, 702),
        (2, 703),
    ]
    assert [steady.show(*reading) for reading in readings] == [100, 100, 111, 111, 112, None, 3, 0, 2]
