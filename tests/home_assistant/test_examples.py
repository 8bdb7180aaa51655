"""The blueprints and the sample dashboard."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from homeassistant.setup import async_setup_component
from pytest_homeassistant_custom_component.common import async_mock_service

from tests.home_assistant.home import BOX, VIDEO, eventually
from tests.support.nvenc import Nvenc

ROOT = Path(__file__).parents[2]


@pytest.fixture
def hass_config_dir(hass_tmp_config_dir):
    shutil.copytree(ROOT / "blueprints", Path(hass_tmp_config_dir, "blueprints"), dirs_exist_ok=True)
    return hass_tmp_config_dir


async def automate(home, blueprint, **inputs):
    automation = {"use_blueprint": {"path": f"hostd/{blueprint}.yaml", "input": inputs}}
    assert await async_setup_component(home.hass, "automation", {"automation": automation})
    assert [state.state for state in home.hass.states.async_all("automation")] == ["on"]


async def test_tell_me_when_a_render_falls_back(home, box):
    Nvenc(box).will("open CUDA_ERROR_OUT_OF_MEMORY in <b>[a](b)")
    await home.start(presets={"video": VIDEO})
    await automate(home, "render_fell_back", encoder=f"event.{BOX}_encoder")
    told = async_mock_service(home.hass, "persistent_notification", "create")
    await home.act("run_preset", preset="video")
    await home.hears("job", event_type="finished")
    assert told[0].data["title"] == "video fell back to the CPU"
    assert (
        told[0].data["message"]
        == r"Job 1 goes to libx264 (out of memory): CUDA\_ERROR\_OUT\_OF\_MEMORY in \<b\>\[a\](b)"
    )

    box.kill_daemon()
    await home.sees(f"sensor.{BOX}_last_encoder", "unavailable")
    box.restart()
    await home.sees(f"sensor.{BOX}_last_encoder", "libx264")
    await home.hass.async_block_till_done()
    assert len(told) == 1


async def test_wake_chat_when_i_get_home(home, box, chat):
    await home.start(services={"chat": chat | {"lend": {"by": "stop"}}})
    await automate(home, "wake_chat_at_home", people=["person.owner"], service="switch.chat_awake")
    for place in ("unknown", "home", "not_home"):
        home.hass.states.async_set("person.owner", place)
        await home.hass.async_block_till_done()
    assert box.client.status()["services"][0]["goal"] is None
    home.hass.states.async_set("person.owner", "home")
    await home.sees("sensor.chat_state", "ready")


async def test_the_dashboard_names_only_entities_that_exist(home, chat, nvml):
    await home.start(services={"chat": chat | {"lend": {"by": "stop"}}}, presets={"morning-video": VIDEO})
    text = (ROOT / "examples/home-assistant-dashboard.yaml").read_text().replace(".spark_", f".{BOX}_")
    named = set(re.findall(r"\b(?:sensor|switch|button)\.\w+", str(yaml.safe_load(text))))
    await eventually(lambda: home.state(f"sensor.{BOX}_gpu_0_load"))
    assert named
    assert named <= set(home.hass.states.async_entity_ids())
