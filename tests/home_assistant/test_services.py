"""Model servers as devices: appearing, failing, being switched, and going."""

import time

import pytest
from homeassistant.exceptions import HomeAssistantError
from homeassistant.helpers import device_registry as dr
from homeassistant.helpers import entity_registry as er
from homeassistant.setup import async_setup_component

from hostd.core.units import GIB
from tests.home_assistant.home import eventually
from tests.support.servers import StandInVllm


def device_of(home, service):
    identifier = ("hostd", f"{home.entry.unique_id}_service_{service}")
    return dr.async_get(home.hass).async_get_device_by_identifier(identifier, home.entry.entry_id)


async def test_a_server_that_appears_later_gets_entities_and_its_troubles_are_events(home, box):
    await home.start(start_timeout="1s")
    server = StandInVllm(box, "--gpu-memory-utilization", "0.1", hold_mib=250)
    name = server.seen_as("stuck")["name"]
    device = await eventually(lambda: device_of(home, name))
    entities = {
        each.translation_key: each.entity_id for each in er.async_entries_for_device(er.async_get(home.hass), device.id)
    }
    of_memory, of_use = {"memory_share", "memory_used", "size"}, {"start_time", "last_used", "requests"}
    assert (device.model, entities.keys()) == ("vLLM", {"service_state", *of_memory, *of_use})
    await home.hears("service", name=name, event_type="stuck")

    server.replay(share="0.1")
    await home.sees(entities["service_state"], "ready")
    assert float(home.state(entities["memory_share"])) == pytest.approx(0.1 * box.memory()["total_bytes"] / GIB)
    assert 0.1 < float(home.state(entities["memory_used"])) < 0.3

    server.stop()
    await home.hears("service", name=name, event_type="down")
    assert [each["event_type"] for each in home.events("service", name=name)] == ["stuck", "down"]
    assert home.state(entities["service_state"]) == "down"


async def test_the_switches_start_sleep_wake_and_stop_a_service_and_that_is_no_trouble(home, chat):
    await home.start(services={"chat/big ü": chat | {"lend": {"by": "stop"}}})
    running, awake = "switch.chat_big_u_running", "switch.chat_big_u_awake"
    with pytest.raises(HomeAssistantError, match="is down, so it cannot be put to sleep"):
        await home.use(awake, "turn_off")
    for switch, action, expected in [
        (running, "turn_on", ("ready", "on", "on")),
        (awake, "turn_off", ("asleep", "on", "off")),
        (awake, "turn_on", ("ready", "on", "on")),
        (running, "turn_off", ("down", "off", "off")),
    ]:
        await home.use(switch, action)
        await home.sees("sensor.chat_big_u_state", expected[0])
        assert (home.state(running), home.state(awake)) == expected[1:]
    assert not home.events("service", name="chat/big ü")


async def test_the_button_restarts_a_service_and_that_is_no_trouble(home, box, chat):
    await home.start(services={"chat": chat | {"autostart": True}})
    await home.sees("sensor.chat_state", "ready")
    first_pid = box.service("chat")["pid"]
    await home.use("button.chat_restart", "press")

    def is_back():
        [service] = [each for each in home.entry.runtime_data.data["services"] if each["name"] == "chat"]
        return service["state"] == "ready" and service["pid"] not in (first_pid, None)

    await eventually(is_back)
    assert not home.events("service", name="chat")


async def test_the_wake_now_button_wakes_a_service_and_keeps_it_up(home, box, chat):
    await home.start(services={"chat": chat | {"autostart": True, "lend": {"by": "stop"}}})
    await home.sees("sensor.chat_state", "ready")
    await home.use("switch.chat_awake", "turn_off")
    await home.sees("sensor.chat_state", "asleep")
    await home.use("button.chat_wake_now", "press")
    await home.sees("sensor.chat_state", "ready")
    assert box.service("chat")["pinned_until"] == pytest.approx(time.time() + 3600, abs=120)
    attributes = home.hass.states.get("button.chat_wake_now").attributes
    assert (attributes["interrupted"], attributes["awaited"]) == ([], [])


async def test_a_start_that_fails_is_an_event_with_its_cause(home, chat):
    await home.start(services={"chat": chat | {"command": ["no-such-server"]}})
    assert home.state("switch.chat_awake") is None
    await home.use("switch.chat_running", "turn_on")
    assert "no-such-server" in (await home.hears("service", name="chat", event_type="failed"))["detail"]
    await home.sees("switch.chat_running", "off")


async def test_only_a_service_that_is_gone_can_be_deleted_and_it_may_come_back(home, box, chat, hass_ws_client):
    async def delete(device):
        await websocket.send_json_auto_id({"type": "config/device_registry/remove", "device_id": device.id})
        return (await websocket.receive_json())["success"]

    await home.start(services={"chat": chat})
    assert await async_setup_component(home.hass, "config", {})
    websocket, device = await hass_ws_client(home.hass), device_of(home, "chat")
    the_box = dr.async_get(home.hass).async_get(device.via_device_id)
    assert not await delete(device)
    assert not await delete(the_box)

    box.kill_daemon()
    home.start_box()
    await eventually(lambda: "chat" not in [each["name"] for each in home.entry.runtime_data.data["services"]])
    assert home.state("sensor.chat_state") == home.state("switch.chat_running") == "unavailable"
    assert await delete(device)
    await home.sees("sensor.chat_state", None)

    box.kill_daemon()
    home.start_box(services={"chat": chat})
    await home.sees("sensor.chat_state", "down")
    await home.hass.config_entries.async_unload(home.entry.entry_id)
    assert not await delete(the_box)
