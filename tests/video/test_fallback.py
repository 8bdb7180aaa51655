"""`hostd ffmpeg` with the real ffmpeg, whose NVENC really fails here."""

import json
import re

import pytest

from tests.support.box import DATA
from tests.support.media import decodes_cleanly, make_clip_with_cuts, video_streams, x264_settings

pytestmark = pytest.mark.long

CASES = json.loads((DATA / "ffmpeg-commands.json").read_text())["cases"]
PLAIN = ["-i", "in.mp4", "-c:v", "h264_nvenc", "-preset", "p5", "-cq", "23", "out.mp4"]


def test_a_failed_nvenc_attempt_gives_a_video_and_the_job_says_why(studio):
    ran = studio.start().cli("ffmpeg", *PLAIN)
    job = studio.client.wait("1")
    assert (ran.returncode, job["outcome"], job["encoder"]) == (0, "succeeded", "libx264")
    assert decodes_cleanly(studio.folder / "out.mp4")
    assert [attempt["encoder"] for attempt in job["attempts"]] == ["h264_nvenc", "libx264"]
    assert job["attempts"][0]["cause"] in ("no_driver", "no_device", "not_built_in")
    assert job["detail"].startswith("h264_nvenc failed (")
    assert job["detail"] in ran.stderr
    assert job["detail"] in studio.daemon_log()


def test_below_the_floor_nvenc_is_not_admitted_and_the_cpu_still_encodes(studio, paper):
    ran = studio.start(memory={"floor": "1TiB"}).cli("ffmpeg", *PLAIN)
    job = studio.client.wait("1")
    assert (ran.returncode, job["encoder"], job["attempts"][0]["cause"]) == (0, "libx264", "not_admitted")
    assert job["detail"].startswith("h264_nvenc was not admitted: ")
    assert studio.memory()["available_bytes"] < studio.memory()["floor_bytes"]
    assert decodes_cleanly(studio.folder / "out.mp4")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_command_lines_that_people_use(studio, case):
    if "cuts.mp4" in case["args"]:
        make_clip_with_cuts(studio.folder / "cuts.mp4")
    ran = studio.start().cli("ffmpeg", "-y", *case["args"].split(), input="\0" * case.get("stdin_bytes", 0))
    assert ran.returncode == 0, ran.stderr
    for name, expected in case["outputs"].items():
        [stream] = video_streams(studio.folder / name)
        assert [stream["codec_name"], stream["width"]] == expected
    if "segments_s" in case:
        lengths = re.findall(r"EXTINF:([\d.]+)", (studio.folder / name).read_text())
        assert list(map(float, lengths)) == pytest.approx(case["segments_s"], abs=0.005)
        assert all(map(decodes_cleanly, studio.folder.glob("part*.ts")))
    if "x264" in case:
        settings = x264_settings(studio.folder / name)
        assert set(case["x264"]) <= set(settings)
        assert "crf_near" not in case or f"crf={case['crf_near']}.0" in settings
