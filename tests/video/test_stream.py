"""`hostd stream`, to a real receiver on loopback."""

import os
import shlex
import signal

import pytest

from tests.support.box import free_port, until
from tests.support.media import x264_settings
from tests.support.receiver import Receiver

pytestmark = pytest.mark.long

KEY = "sk-9f3a77c1e2"
LIVE = shlex.split("-re -f lavfi -i testsrc=s=320x180 -c:v h264_nvenc -preset p5 -b:v 300k -g 10 -tune zerolatency")


def causes(box):
    return [(each["encoder"], each["cause"], each["is_test"]) for each in box.client.job("1")["attempts"]]


def test_a_cuda_error_on_air_moves_the_next_start_to_the_cpu(studio, nvenc):
    nvenc.will("ok", "later cuMemcpy failed -> CUDA_ERROR_LAUNCH_FAILED: unspecified launch failure", "ok")
    with Receiver() as receiver:
        studio.start().cli("stream", "--", *LIVE, "-f", "mpegts", receiver.url)
        until(lambda: len(receiver.connections) == 2 and studio.client.job("1")["on_air"])
        job, slots = studio.client.job("1"), studio.client.status()["slots"]
        assert (job["encoder"], job["attempts"][0]["detail"][:15]) == ("libx264", "cuMemcpy failed")
        assert [slot["taken"] for slot in slots] == [0, 0, 0]
        test, first, second = nvenc.calls
        assert ("null" in test["words"], "-b:v 300k -g 10" in " ".join(test["words"])) == (True, True)
        assert second["niceness"] == first["niceness"]
        until(lambda: b"x264 - core" in receiver.connections[1].data)
        assert "cancelled" in studio.cli("cancel", "1").stderr


def test_a_failed_test_never_goes_on_air_and_the_key_is_kept_out_of_logs_and_records(studio):
    url = f"rtmp://127.0.0.1:{free_port()}/live/{KEY}"
    started = studio.start().cli("stream", "--", *LIVE, "-f", "flv", url)
    until(lambda: len(causes(studio)) >= 2)
    assert [(encoder, is_test) for encoder, _, is_test in causes(studio)[:2]] == [
        ("h264_nvenc", True),
        ("libx264", False),
    ]
    assert "Connection refused" in studio.client.job("1")["attempts"][1]["detail"]

    receive = ["ffmpeg", "-v", "error", "-listen", "1", "-i", url, "-c", "copy", "-t", "1", "got.flv"]
    assert studio.spawn(receive).wait() == 0
    assert "bitrate=300" in x264_settings(studio.folder / "got.flv")
    studio.cli("cancel", "1")
    shown = [started.stderr, studio.cli("show", "--json", "1").stdout, studio.output_of("1"), studio.daemon_log()]
    kept = [path.read_bytes().decode("latin-1") for path in studio.state.rglob("*") if path.is_file()]
    assert "/***" in shown[2]
    assert not any(KEY in text for text in shown + kept)


def test_a_stream_comes_back_after_a_reboot(studio):
    with Receiver() as receiver:
        studio.start().cli("stream", "--encoder", "cpu", "--", *LIVE, "-f", "mpegts", receiver.url)
        until(lambda: studio.client.job("1")["on_air"])
        wrapper = studio.leases()[0]["pid"]
        studio.kill_daemon()
        os.killpg(wrapper, signal.SIGKILL)
        studio.pretend_to_reboot()
        studio.restart()
        until(lambda: len(receiver.connections) == 2 and studio.client.job("1")["on_air"])
        assert len(studio.leases()) == 1


def test_a_job_that_waits_on_a_stream_is_told_that_it_will_not_end(studio, nvenc):
    studio.start(slots={"nvenc": 1}).cli("stream", "--name", "channel", "--", *LIVE, "-f", "null", "-")
    studio.job_in("running")
    refusal = studio.request("POST", "/v1/leases", {"name": "x", "memory": 0, "slots": {"nvenc": 1}})
    assert "stopping channel would" in refusal.body["detail"]


def test_a_stream_that_would_overwrite_its_own_recording_is_refused(studio):
    assert "-f segment -strftime 1" in studio.start().cli("stream", "--", *LIVE, "recording.mkv").stderr
