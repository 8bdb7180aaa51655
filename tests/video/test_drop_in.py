"""`hostd ffmpeg` as a program that calls ffmpeg sees it, with NVENC faults injected."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.box import BIN, HOSTD, until
from tests.support.media import decodes_cleanly, frame_count

pytestmark = pytest.mark.long

NVENC = ["-c:v", "h264_nvenc", "-preset", "p5", "-cq", "23"]
SMALL = ["-i", "in.mp4", "-s", "320x180", *NVENC]
ENDLESS = ["-re", "-f", "lavfi", "-i", "testsrc=s=320x180", *NVENC, "-tune", "zerolatency", "-progress", "pipe:1"]
OUT_OF_MEMORY = "cuCtxCreate failed -> CUDA_ERROR_OUT_OF_MEMORY: out of memory"
MID_ENCODE = "later EncodePicture failed!: generic error (20)"


def story(box, job_id="1"):
    return [(attempt["encoder"], attempt["cause"]) for attempt in box.client.wait(job_id)["attempts"]]


def leftovers(box):
    return list(box.folder.glob(".hostd-*"))


def test_when_nvenc_works_it_is_used_once_and_recorded(studio, nvenc):
    ran = studio.start().cli("ffmpeg", *SMALL, "out.mp4", env=studio.env | {"HOSTD_JOB_FILE": "1"})
    job = studio.client.wait("1")
    [attempt] = job["attempts"]
    assert (ran.returncode, job["encoder"], job["detail"], len(nvenc.calls)) == (0, "h264_nvenc", None, 1)
    assert attempt["command"] == ["ffmpeg", *SMALL, "out.mp4"]
    assert min(attempt[figure] for figure in ("speed", "duration_s", "peak_bytes")) > 0
    assert "to 'out.mp4'" in ran.stderr
    assert "hostd" not in ran.stderr.replace(str(studio.folder), "")
    assert json.loads((studio.folder / "out.mp4.job.json").read_text())["encoder"] == "h264_nvenc"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (f"open {OUT_OF_MEMORY}", "out_of_memory"),
        ("open OpenEncodeSessionEx failed: incompatible client key (21): (no details)", "session_limit"),
        (MID_ENCODE, "failed_mid_encode"),
    ],
)
def test_a_failure_gets_one_cpu_attempt_at_low_priority_and_trips_no_overwrite_check(studio, nvenc, fault, cause):
    nvenc.will(fault)
    assert studio.start().cli("ffmpeg", "-nostdin", *SMALL, "out.mp4").returncode == 0
    assert story(studio) == [("h264_nvenc", cause), ("libx264", None)]
    assert (frame_count(studio.folder / "out.mp4"), leftovers(studio)) == (50, [])
    assert nvenc.calls[1]["niceness"] > nvenc.calls[0]["niceness"]


def test_a_failed_encode_leaves_no_half_file_and_spoils_no_old_one(studio, nvenc):
    nvenc.will(MID_ENCODE)
    (studio.folder / "old.mp4").write_text("precious")
    studio.start().env["HOSTD_ENCODER"] = "nvenc"
    assert [studio.cli("ffmpeg", "-y", *SMALL, name).returncode for name in ("old.mp4", "new.mp4")] == [1, 1]
    assert story(studio) == [("h264_nvenc", "failed_mid_encode")]
    assert ((studio.folder / "old.mp4").read_text(), leftovers(studio)) == ("precious", [])
    assert not (studio.folder / "new.mp4").exists()


def test_the_overwrite_check_is_still_made(studio, nvenc):
    nvenc.will(MID_ENCODE)
    (studio.folder / "out.mp4").write_text("precious")
    studio.start()
    for options, answer in [(["-n"], ""), (["-nostdin"], "y\n"), ([], "n\n")]:
        assert "already exists" in studio.cli("ffmpeg", *options, *SMALL, "out.mp4", input=answer).stderr
        assert (studio.folder / "out.mp4").read_text() == "precious"
    assert studio.cli("ffmpeg", *SMALL, "out.mp4", input="y\n").stderr.count("Overwrite?") == 1
    assert frame_count(studio.folder / "out.mp4") == 50


def test_a_missing_input_gives_ffmpegs_own_message_and_code_and_nvenc_is_not_blamed(studio):
    arguments = ["-v", "error", "-i", "gone.mp4", *NVENC, "out.mp4"]
    direct = subprocess.run(["ffmpeg", *arguments], cwd=studio.folder, capture_output=True, text=True)
    ran = studio.start().cli("ffmpeg", *arguments)
    assert (ran.returncode, ran.stderr.splitlines()[-1]) == (direct.returncode, direct.stderr.splitlines()[-1])
    assert {cause for _, cause in story(studio)} == {"other"}
    assert "No such file" in studio.client.job("1")["detail"]
    assert "nvenc" not in (ran.stderr + studio.client.job("1")["detail"]).lower()


@pytest.mark.parametrize("stop", ["ctrl-c", "q"])
def test_a_stop_that_the_user_asked_for_keeps_the_recording_and_is_not_retried(studio, nvenc, stop):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    run = studio.start().spawn([HOSTD, "ffmpeg", *ENDLESS, "out.mp4"], start_new_session=True, **pipes)
    next(line for line in run.stdout if line.startswith(b"frame=") and int(line[6:]) > 5)
    if stop == "q":
        run.stdin.write(b"q")
    else:
        os.killpg(run.pid, signal.SIGINT)
    assert run.wait() == (0 if stop == "q" else 255)
    assert story(studio) == [("h264_nvenc", None)]
    assert decodes_cleanly(studio.folder / "out.mp4")


RAW_IN = ["-f", "rawvideo", "-pix_fmt", "gray", "-s", "320x180", "-i", "-"]
FRAMES = bytes(320 * 180 * 100)


@pytest.mark.parametrize(
    ("faults", "was_the_test"), [([f"open {OUT_OF_MEMORY}"], True), (["ok", f"open {OUT_OF_MEMORY}"], False)]
)
def test_pipes_are_tested_first_and_lose_nothing_even_if_the_test_passes_and_the_render_fails(
    studio, nvenc, faults, was_the_test
):
    nvenc.will(*faults)
    ran = studio.start().cli("ffmpeg", *RAW_IN, *NVENC, "-f", "matroska", "-", input=FRAMES, text=False)
    (studio.folder / "out.mkv").write_bytes(ran.stdout)
    assert (ran.returncode, frame_count(studio.folder / "out.mkv")) == (0, 100)
    assert story(studio) == [("h264_nvenc", "out_of_memory"), ("libx264", None)]
    assert studio.client.job("1")["attempts"][0]["is_test"] == was_the_test
    assert "testsrc2=s=320x180:d=0.5 -map 0:v " + " ".join(NVENC) in " ".join(nvenc.calls[0]["words"])


def test_video_that_has_gone_down_a_pipe_is_not_sent_twice(studio, nvenc):
    nvenc.will("ok", MID_ENCODE)
    ran = studio.start().cli("ffmpeg", *SMALL, "-f", "mpegts", "-", text=False)
    assert (ran.returncode, story(studio)) == (1, [("h264_nvenc", "failed_mid_encode")])
    assert b"a second attempt would be incomplete" in ran.stderr


def test_playlists_and_patterns_are_written_in_place(studio, nvenc):
    studio.start().cli("ffmpeg", *SMALL, "live.m3u8", "-frames:v", "2", "frame%d.png")
    assert nvenc.calls[0]["words"][-4:] == ["live.m3u8", "-frames:v", "2", "frame%d.png"]
    assert {"live.m3u8", "live0.ts", "frame2.png"} <= {path.name for path in studio.folder.iterdir()}


def test_cpu_mode_skips_nvenc_and_nvenc_mode_waits_for_it(studio, paper, nvenc):
    busy = studio.start(slots={"nvenc": 1}).client.acquire("busy", memory=0, slots={"nvenc": 1})
    studio.cli("ffmpeg", *SMALL, "auto.mp4")
    studio.cli("ffmpeg", *SMALL, "cpu.mp4", env=studio.env | {"HOSTD_ENCODER": "cpu"})
    studio.spawn([HOSTD, "ffmpeg", *SMALL, "nvenc.mp4"], env=studio.env | {"HOSTD_ENCODER": "nvenc"})
    until(lambda: studio.job_in("queued", "3")["reason"])
    studio.client.release(busy["id"])
    assert [story(studio, job_id) for job_id in "123"] == [
        [("h264_nvenc", "not_admitted"), ("libx264", None)],
        [("libx264", None)],
        [("h264_nvenc", None)],
    ]


def test_claims_follow_the_resolution_then_the_peak_and_a_tight_box_gets_fewer_threads(studio, nvenc):
    studio.start(memory={"floor": "1TiB"})
    for source in ("color=s=320x180:d=0.2", "color=s=1280x720:d=0.2", "color=s=1280x720:d=0.3"):
        studio.cli("ffmpeg", "-y", "-f", "lavfi", "-i", source, *NVENC, "out.mp4")
    small, large, again = map(studio.client.wait, "123")
    assert small["memory_bytes"] < large["memory_bytes"]
    assert (large["claim_basis"], "earlier peak" in again["claim_basis"]) == ("an estimate for 1280x720", True)
    assert "-threads:v 2" in " ".join(nvenc.calls[-1]["words"])


def test_with_no_daemon_it_falls_back_and_the_record_arrives_later(studio):
    assert studio.cli("ffmpeg", *SMALL, "out.mp4").returncode == 0
    job = studio.start().job_in("finished")
    assert (job["name"], job["outcome"], job["encoder"], len(job["attempts"])) == ("out.mp4", "succeeded", "libx264", 2)
    assert len(studio.jobs()) == 1


@pytest.mark.parametrize("disguise", ["hostd-ffmpeg", "hostd", "script"])
def test_it_can_be_on_the_path_as_ffmpeg(studio, disguise):
    if disguise == "script":
        studio.install("ffmpeg", '#!/bin/sh\nexec hostd ffmpeg "$@"\n')
    else:
        (studio.folder / "bin/ffmpeg").symlink_to(BIN / disguise)
    version = studio.start().spawn(["ffmpeg", "-version"], stdout=subprocess.PIPE).communicate()[0]
    assert (version, studio.jobs()) == (subprocess.check_output(["ffmpeg", "-version"]), [])
    assert studio.spawn(["ffmpeg", "-v", "quiet", *SMALL, "out.mp4"], stderr=subprocess.PIPE).communicate()[1] == b""
    assert frame_count(studio.folder / "out.mp4") == 50


def test_progress_ends_once_and_only_after_the_last_attempt(studio, nvenc):
    nvenc.will(MID_ENCODE)
    reported = studio.start().cli("ffmpeg", "-progress", "pipe:1", *SMALL, "out.mp4").stdout
    assert (reported.count("progress=end"), reported.endswith("progress=end\n")) == (1, True)
    assert "frame=50\n" in reported


def test_a_file_that_the_caller_holds_open_and_an_unusual_series_both_arrive(studio):
    with (studio.folder / "held.wav").open("w+b") as held:
        studio.start().cli("ffmpeg", "-y", "-i", "in.mp4", held.name, "-frames:v", "2", "frame%d.pam")
        assert held.read(4) == b"RIFF"
    assert sorted(path.name for path in studio.folder.glob("*.pam")) == ["frame1.pam", "frame2.pam"]


def test_a_retry_does_not_append_to_what_the_failed_attempt_listed(studio, nvenc):
    nvenc.will(MID_ENCODE)
    studio.start().cli("ffmpeg", *SMALL, "-hls_flags", "append_list", "live.m3u8")
    assert (studio.folder / "live.m3u8").read_text().count("#EXTINF") == 1


def test_piped_work_and_thumbnails_do_not_wait_for_a_slot(studio):
    studio.start(slots={"cpu_encode": 1}).client.acquire("busy", memory=0, slots={"cpu_encode": 1})
    for output in (["-frames:v", "1", "thumb.jpg"], ["-t", "0.1", "-f", "rawvideo", "-"]):
        assert studio.cli("ffmpeg", "-i", "in.mp4", *output, text=False).returncode == 0
