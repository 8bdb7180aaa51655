"""Each action and control, and what the box makes of it."""

import time
from datetime import datetime

import probatio
import pytest
from homeassistant.exceptions import HomeAssistantError, ServiceValidationError
from homeassistant.helpers import entity_registry as er

from tests.home_assistant.home import BOX, WAIT, eventually

GREET = {
    "kind": "command",
    "params": {"words": "text", "times": {"type": "integer", "default": 1, "maximum": 3}},
    "command": ["sh", "-c", 'echo "$HOSTD_PARAM_WORDS $HOSTD_PARAM_TIMES"'],
    "memory": "16MiB",
}
PAUSE = f"switch.{BOX}_pause_admissions"


async def test_running_a_preset_and_cancelling_a_job(home, box):
    await home.start(presets={"greet": GREET, "wait": WAIT})
    job = await home.act("run_preset", preset="greet", params={"words": "$(hi) é", "times": 2})
    assert (job["name"], box.output_of(job["job_id"])) == ("greet", "$(hi) é 2\n")
    assert er.async_get(home.hass).async_get(f"button.{BOX}_run_greet").disabled

    await home.use(f"button.{BOX}_run_wait", "press")
    assert box.job_in("running", "2")["name"] == "wait"
    assert (await home.act("cancel_job", job_id=2, config_entry_id=home.entry.entry_id))["job_id"] == "2"
    await home.hears("job", job_id="2", event_type="cancelled")

    for action, data, cause in [
        ("run_preset", {"preset": "gret"}, "no preset 'gret'"),
        ("run_preset", {"preset": "greet"}, "params.words: is required"),
        ("run_preset", {"preset": "greet", "params": {"words": "", "times": 9}}, "should be at most 3"),
        ("cancel_job", {"job_id": "99"}, "no job '99'"),
    ]:
        with pytest.raises(ServiceValidationError, match=cause):
            await home.act(action, **data)
    with pytest.raises(probatio.Invalid, match="expected an id"):
        await home.act("cancel_job", job_id="../leases/1")


async def test_holding_memory_and_asking_what_fits(home, box):
    await home.start()
    hold = await home.act("hold_memory", memory="1 gib", duration={"hours": 2}, name="Game night")
    assert [(each["id"], each["name"]) for each in box.leases()] == [(hold["hold_id"], "Game night")]
    assert hold["memory_bytes"] == 2**30
    assert datetime.fromisoformat(hold["expires_at"]).timestamp() == pytest.approx(time.time() + 7200, abs=60)
    await eventually(lambda: float(home.state(f"sensor.{BOX}_promised_memory")) >= 1)

    all_of_it = f"{box.memory()['total_bytes'] - box.memory()['floor_bytes']}B"
    for size, verdict in [("1MiB", "now"), ("900TiB", "never")]:
        fit = await home.act("check_fit", memory=size)
        assert (fit["verdict"], bool(fit["message"])) == (verdict, True)
    assert (await home.act("check_fit", memory="1MiB", gpu_memory="900TiB"))["verdict"] == "never"
    with pytest.raises(HomeAssistantError, match=r"spark refused: .*more memory"):
        await home.act("hold_memory", memory=all_of_it, duration="00:01:00")
    with pytest.raises(ServiceValidationError, match="spark refused"):
        await home.act("hold_memory", memory="1MiB", gpu_memory="900TiB", duration=60)
    with pytest.raises(ServiceValidationError, match="'8' has no unit"):
        await home.act("check_fit", memory=8)

    await home.hass.services.async_call("hostd", "release_hold", {"hold_id": hold["hold_id"]}, blocking=True)
    assert box.leases() == []


async def test_pausing_makes_jobs_wait_and_the_first_in_line_says_why(home, box):
    await home.start(presets={"wait": WAIT})
    await home.use(PAUSE, "turn_on")
    await home.sees(PAUSE, "on")
    job = await home.act("run_preset", preset="wait")
    assert (job["state"], job["reason"]) == ("queued", box.client.job("1")["reason"]["message"])

    urgent = box.submit(["true"], name="urgent", priority=9)
    await home.sees(f"sensor.{BOX}_jobs_waiting", "2")
    await eventually(lambda: home.hass.states.get(f"sensor.{BOX}_wait_reason").attributes.get("job_id") == urgent)
    shown = await home.sees(f"sensor.{BOX}_wait_reason", job["reason"])
    assert {"job_id": urgent, "name": "urgent", "code": "paused"}.items() <= shown.attributes.items()

    await home.use(PAUSE, "turn_off")
    await home.sees(f"sensor.{BOX}_wait_reason", "none")
    await home.sees(f"sensor.{BOX}_jobs_running", "1")


async def test_a_read_only_token_watches_and_says_why_it_cannot_act(home, box):
    home.start_box()
    await home.add_box(token=box.client.create_token("wall", read_only=True)["token"])
    with pytest.raises(HomeAssistantError, match="'wall' is read-only"):
        await home.use(PAUSE, "turn_on")
    assert (await home.act("check_fit", memory="900TiB"))["verdict"] == "never"
    box.submit(["true"])
    await home.hears("job")
    assert (home.state(PAUSE), home.hass.config_entries.flow.async_progress()) == ("off", [])

    box.client.revoke_token("wall")
    with pytest.raises(HomeAssistantError, match="no longer accepts its token"):
        await home.act("check_fit", memory="1MiB")
    assert await eventually(home.hass.config_entries.flow.async_progress)
