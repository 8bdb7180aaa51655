"""Models that take turns: their sensors, the event for each swap, and a daemon that knows none of this."""

import asyncio
import copy
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest
from homeassistant.const import EVENT_STATE_CHANGED
from pytest_homeassistant_custom_component.common import async_capture_events

from custom_components.hostd.happenings import service_happenings, swap_happenings
from hostd.core.units import GIB
from tests.home_assistant.home import BOX, eventually
from tests.support.box import free_port
from tests.support.stand_ins import call

OLD_VERSION, OLD_COMMIT = "0.2.0", "4417a3644aa83cdf448c3fa02c1de8f482ceb632"


@pytest.fixture
def as_old(box):
    """A prefix that starts the old version's daemon in place of this one's."""
    checkout, old = Path(__file__).parents[2], box.folder / "old"
    archive = subprocess.run(["git", "archive", OLD_COMMIT, "hostd"], cwd=checkout, capture_output=True)
    if archive.returncode:
        pytest.skip(f"git has no {OLD_VERSION} here; try 'git fetch --unshallow'")
    old.mkdir()
    subprocess.run(["tar", "-x"], cwd=old, input=archive.stdout, check=True)
    return ["env", f"PYTHONPATH={old}", "sh", "-c", 'shift; exec "$0" -P -m hostd "$@"', sys.executable]


async def test_a_swap_is_one_event_and_no_trouble_and_the_sensors_show_each_models_use(home, box, paper):
    services = {name: paper.vllm(0.5, name).managed | {"on_demand": True} for name in ("chat", "coder")}
    await home.start(gateway=f"127.0.0.1:{free_port()}", services=services)
    gateway, began = box.client.status()["gateway"], time.time()
    assert [home.state(f"sensor.chat_{key}") for key in ("last_used", "requests")] == ["unknown", "0"]
    for model in services:
        assert (await asyncio.to_thread(call, f"{gateway}/v1/completions", {"model": model})).status == 200
        await home.sees(f"sensor.{model}_requests", "1")

    swap = await home.hears("swap", event_type="released")
    assert [swap[key] for key in ("name", "model", "cause", "made_room_for")] == ["chat", None, "request", "coder"]
    assert swap["freed_bytes"] == pytest.approx(61 * GIB, abs=GIB)
    assert (await home.sees("sensor.chat_state", "down")).attributes["on_demand"]
    assert float(home.state("sensor.chat_size")) == pytest.approx(61, abs=1)
    assert float(home.state("sensor.chat_start_time")) == round(box.service("chat")["last_start"]["ready_s"], 1)
    assert began - 1 < datetime.fromisoformat(home.state("sensor.chat_last_used")).timestamp() < time.time()

    box.kill_daemon()
    await home.sees("sensor.coder_state", "unavailable")
    box.restart()
    await home.sees("sensor.coder_state", "ready")
    assert (len(home.events("swap")), home.events("service")) == (1, [])


async def test_a_busy_service_writes_no_state_for_each_request(home, chat):
    await home.start(services={"chat": chat})
    coordinator, began = home.entry.runtime_data, time.time()
    idle = coordinator.data

    def push(requests, after_s):
        status = copy.deepcopy(idle)
        for service in status["services"]:
            service |= {"requests": requests, "last_used_at": began + after_s}
        coordinator.async_set_updated_data(status)

    push(1, after_s=0)
    changes = async_capture_events(home.hass, EVENT_STATE_CHANGED)
    for count in range(2, 200):
        push(count, after_s=count / 4)
    assert changes == []
    push(200, after_s=90)
    assert "sensor.chat_last_used" in [each.data["entity_id"] for each in changes]


async def test_an_old_daemon_works_and_its_upgrade_only_adds_entities(home, box, chat, as_old):
    await home.start(prefix=as_old, services={"chat": chat})
    assert home.entry.runtime_data.data["version"] == OLD_VERSION
    await home.use("switch.chat_running", "turn_on")
    await home.sees("sensor.chat_state", "ready")
    await eventually(lambda: home.state("sensor.chat_start_time") != "unknown")
    assert home.state(f"event.{BOX}_swap") == "unknown"
    before = set(home.hass.states.async_entity_ids())

    box.kill_daemon()
    box.restart()
    await home.sees("sensor.chat_requests", "0")
    added = {entity_id for entity_id in set(home.hass.states.async_entity_ids()) - before if ".chat_" in entity_id}
    assert added == {"sensor.chat_size", "sensor.chat_requests", "sensor.chat_last_used", "button.chat_restart"}


def test_each_swap_that_an_outage_hid_is_reported_in_order():
    swap = {"service": "chat", "model": None, "made_room_for": None, "freed_bytes": GIB}
    swaps = [swap | {"at": at, "cause": cause} for at, cause in enumerate(("job", "owner", "idle", "guard"))]
    heard = swap_happenings({"swaps": swaps[:2]}, {"swaps": swaps[1:]})
    assert [each.details["cause"] for each in heard] == ["idle", "guard"]


@pytest.mark.parametrize(
    ("was", "now", "types"),
    [
        ({}, {}, ["down"]),
        ({}, {"goal": "up", "restarting": True}, []),  # a restart
        ({}, {"goal": "up", "restarting": False}, ["down"]),  # a crash
        ({"state": "starting", "goal": "up"}, {"goal": "up", "failed": True}, ["down", "failed"]),
        ({}, {"on_demand": True}, []),
        ({"state": "starting"}, {"on_demand": True, "failed": True}, ["failed"]),
    ],
)
def test_when_going_down_is_trouble(was, now, types):
    ready = {"name": "chat", "kind": "vllm", "state": "ready", "goal": None, "failed": False, "detail": None}
    heard = service_happenings({"services": [ready | was]}, {"services": [ready | {"state": "down"} | now]})
    assert [each.type for each in heard] == types
