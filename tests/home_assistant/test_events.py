"""Events, and the sensors that follow from jobs."""

import shlex
import socket

import pytest

from custom_components.hostd.jobs import JobTracker
from tests.home_assistant.home import BOX, VIDEO, eventually
from tests.support.nvenc import Nvenc

LIVE = shlex.split("-re -f lavfi -i testsrc=s=160x90 -c:v libx264 -g 10 -tune zerolatency -f mpegts")
FAILED_ON_GPU = {"encoder": "h264_nvenc", "cause": "out_of_memory", "detail": "no memory"}


def sight(**fields):
    job = {"id": "1", "kind": "render", "name": "a", "state": "running", "encoder": "libx264", "attempts": []}
    return dict.fromkeys(("outcome", "exit_code", "detail", "on_air", "finished_at")) | job | fields


def types(tracker, *sights):
    return [happening.type for job in sights for happening in tracker.take(job)]


async def test_a_fallback_is_reported_once_with_its_cause_and_counted_across_reloads(home, box):
    nvenc = Nvenc(box)
    nvenc.will("ok", "open OpenEncodeSessionEx failed: out of memory (10)")
    await home.start(presets={"video": VIDEO | {"overwrite": True}})
    encoder, fallbacks = f"sensor.{BOX}_last_encoder", f"sensor.{BOX}_cpu_fallbacks"
    assert home.state(encoder) == "unknown"

    await home.use(f"button.{BOX}_run_video", "press")
    await home.hears("job", job_id="1", event_type="finished")
    assert (home.state(encoder), home.state(fallbacks)) == ("h264_nvenc", "0")

    await home.use(f"button.{BOX}_run_video", "press")
    await home.hears("job", job_id="2", event_type="finished")
    [fallback] = home.events("encoder")
    assert (fallback["job_id"], fallback["cause"], fallback["encoder"]) == ("2", "out_of_memory", "libx264")
    assert fallback["detail"].startswith("OpenEncodeSessionEx failed")
    assert (home.state(encoder), home.state(fallbacks)) == ("libx264", "1")

    await home.hass.config_entries.async_reload(home.entry.entry_id)
    box.submit(["sh", "-c", "exit 1", *["long" * 25_000] * 8])  # more than aiohttp lets a line be
    await home.hears("job", job_id="3", event_type="failed")
    assert (home.state(encoder), home.state(fallbacks), len(home.events("job"))) == ("libx264", "1", 3)


async def test_a_stream_is_off_air_when_its_receiver_goes_and_not_when_the_daemon_restarts(home, box):
    await home.start()
    with socket.create_server(("127.0.0.1", 0)) as receiver:
        box.cli("stream", "--name", "live", "--", *LIVE, f"tcp://127.0.0.1:{receiver.getsockname()[1]}")
        await home.hears("stream", name="live", event_type="on_air")
        box.kill_daemon()
        await home.sees(f"sensor.{BOX}_jobs_running", "unavailable")
        box.restart()
        await home.sees(f"sensor.{BOX}_jobs_running", "1")
        await eventually(lambda: box.client.job("1")["on_air"])
        assert len(home.events("stream")) == 1
    assert "ffmpeg failed" in (await home.hears("stream", event_type="off_air"))["detail"]
    assert not home.events("encoder")


@pytest.mark.parametrize(
    ("outcome", "event_type"),
    [("succeeded", "finished"), ("stopped", "stopped"), ("lost", "failed"), ("something new", "failed")],
)
def test_each_outcome_has_an_event(outcome, event_type):
    assert types(JobTracker([]), sight(state="finished", outcome=outcome)) == [event_type]


def test_sights_that_are_older_than_a_catch_up_repeat_nothing():
    on_gpu, on_cpu = sight(encoder="h264_nvenc"), sight(attempts=[FAILED_ON_GPU])
    done = sight(state="finished", outcome="succeeded", attempts=[FAILED_ON_GPU, {"encoder": "libx264", "cause": None}])
    assert types(JobTracker([]), on_cpu, on_gpu, on_cpu, done, on_cpu, done) == ["cpu_fallback", "finished"]
    assert types(JobTracker([]), done) == ["cpu_fallback", "finished"]


def test_what_is_no_fallback_and_what_is_not_off_air():
    tried_again_on_gpu = sight(encoder="h264_nvenc", attempts=[FAILED_ON_GPU])
    assert types(JobTracker([]), tried_again_on_gpu) == []
    assert types(JobTracker([]), sight(state="finished", outcome="failed", attempts=[FAILED_ON_GPU])) == ["failed"]
    assert types(JobTracker([sight(on_air=True)]), sight(on_air=False)) == []
    assert types(JobTracker([sight(on_air=True)]), sight(state="finished", outcome="cancelled")) == ["cancelled"]
