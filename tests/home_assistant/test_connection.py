"""Setting up, losing the box, finding it again, and unloading."""

import json
import signal
from unittest.mock import patch

import psutil
import pytest
from aiohttp import ClientTimeout
from homeassistant.config_entries import SOURCE_REAUTH, ConfigEntryState
from homeassistant.exceptions import HomeAssistantError, ServiceValidationError
from homeassistant.helpers import device_registry as dr
from pytest_homeassistant_custom_component.components.diagnostics import get_diagnostics_for_config_entry

from custom_components.hostd.jobs import JobTracker
from tests.home_assistant.home import BOX, WAIT, eventually
from tests.support.box import free_port, until, until_exists

RUNNING = f"sensor.{BOX}_jobs_running"


async def test_a_wrong_token_asks_for_a_new_one(home):
    home.start_box()
    await home.add_box(token="wrong")
    assert home.entry.state is ConfigEntryState.SETUP_ERROR
    assert [flow["context"]["source"] for flow in home.hass.config_entries.flow.async_progress()] == [SOURCE_REAUTH]


async def test_a_box_that_is_away_or_is_another_is_tried_again_later(home):
    await home.start()
    home.hass.config_entries.async_update_entry(home.entry, unique_id="another")
    await home.hass.config_entries.async_reload(home.entry.entry_id)
    assert (home.entry.state, home.entry.error_reason_translation_key) == (ConfigEntryState.SETUP_RETRY, "another_box")
    home.box.kill_daemon()
    await home.hass.config_entries.async_reload(home.entry.entry_id)
    assert (home.entry.state, home.entry.reason[:18]) == (ConfigEntryState.SETUP_RETRY, "Cannot reach spark")


async def test_after_a_restart_of_the_daemon_all_comes_back_and_no_event_is_lost_or_repeated(home, box, caplog):
    home.start_box(presets={"old": WAIT})
    box.client.wait(box.submit(["true"], name="before Home Assistant"))
    await home.add_box()
    box.submit(["true"], name="before the restart")
    box.submit(until_exists("go", then="touch ended; exit 3"), name="meanwhile")
    box.job_in("running", "3")
    await home.hears("job", name="before the restart")
    await home.sees(RUNNING, "1")

    box.kill_daemon()
    await eventually(lambda: {state.state for state in home.hass.states.async_all()} == {"unavailable"})
    with pytest.raises(HomeAssistantError, match="Cannot reach spark"):
        await home.act("check_fit", memory="1MiB")
    (box.folder / "go").touch()
    until((box.folder / "ended").exists)
    home.start_box(presets={"new": WAIT})
    box.client.wait("3")

    await home.sees(RUNNING, "0")
    await home.sees(f"button.{BOX}_run_new", "unknown")
    assert home.state(f"button.{BOX}_run_old") == "unavailable"
    assert [(each["name"], each["event_type"], each["exit_code"]) for each in home.events("job")] == [
        ("before the restart", "finished", 0),
        ("meanwhile", "failed", 3),
    ]
    assert (caplog.text.count("Error requesting spark"), caplog.text.count("spark is back")) == (1, 1)


async def test_a_job_that_ends_unseen_behind_many_newer_ones_is_still_reported(home, box, monkeypatch):
    monkeypatch.setattr("custom_components.hostd.api.RECENT_JOBS", 1)
    await home.start()
    old = box.submit(until_exists("go"))
    await home.sees(RUNNING, "1")
    box.daemon.terminate()
    box.daemon.wait()
    box.restart().client.cancel(old)
    box.client.wait(old)
    box.submit(until_exists("go"))
    await home.hears("job", job_id=old, event_type="cancelled")


async def test_a_box_that_falls_silent_is_unavailable_until_it_speaks(home, box, monkeypatch):
    monkeypatch.setattr("custom_components.hostd.api._STREAM_TIMEOUT", ClientTimeout(sock_read=2))
    await home.start()
    box.submit(["true"])
    await home.hears("job")
    box.daemon.send_signal(signal.SIGSTOP)
    try:
        await home.sees(RUNNING, "unavailable")
    finally:
        box.daemon.send_signal(signal.SIGCONT)
    await home.sees(RUNNING, "0")


async def test_a_bug_while_following_costs_one_reconnection(home, box, caplog):
    await home.start()
    with patch.object(JobTracker, "take", side_effect=KeyError("a bug")):
        box.submit(["true"])
        await home.sees(RUNNING, "unavailable")
    await home.hears("job", event_type="finished")
    assert "KeyError: 'a bug'" in caplog.text
    caplog.clear()


async def test_unloading_hangs_up_and_leaves_the_actions_with_a_clear_error(home, box):
    def connections():
        return sum(each.status == psutil.CONN_ESTABLISHED for each in psutil.Process(box.daemon.pid).net_connections())

    await home.start()
    box.submit(["true"])
    await home.hears("job")
    before = connections()  # the stream's, and one that Home Assistant's session keeps for later
    assert await home.hass.config_entries.async_unload(home.entry.entry_id)
    await eventually(lambda: connections() < before)
    assert (home.entry.state, home.state(RUNNING)) == (ConfigEntryState.NOT_LOADED, "unavailable")
    with pytest.raises(ServiceValidationError, match="not loaded"):
        await home.act("check_fit", memory="1MiB")


async def test_the_device_and_its_diagnostics_hold_no_secret(home, box, hass_client, nvml):
    await home.start(services={"hush-chat": {"kind": "ollama", "url": f"http://127.0.0.1:{free_port()}/hush"}})
    box.submit([*until_exists("go"), "--key=hush"], name="hush")
    await home.sees(RUNNING, "1")
    device = dr.async_get(home.hass).async_get_device_by_identifier(
        ("hostd", home.entry.unique_id), home.entry.entry_id
    )
    assert device.sw_version == box.client.status()["version"]

    report = await get_diagnostics_for_config_entry(home.hass, hass_client, home.entry)
    assert report["status"]["memory"]["total_bytes"] == box.memory()["total_bytes"]
    assert [job["state"] for job in report["jobs"]] == ["running"]
    for secret in ("hush", "127.0.0.1", "GPU-0", home.entry.unique_id, home.access()["token"], str(box.folder)):
        assert secret not in json.dumps(report)
