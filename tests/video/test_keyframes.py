"""Keyframes fall where NVENC would put them, and each starts a segment that decodes alone."""

import json
import subprocess
from itertools import pairwise

import pytest

from hostd.video.arguments import parse_arguments
from hostd.video.translate import to_cpu

pytestmark = pytest.mark.parametrize("encoder", ["h264_nvenc", "hevc_nvenc", "av1_nvenc"])

# A scene cut at frame 30, and another at 65.
CUTS = (
    "testsrc2=s=128x72:d=1.2[a];mandelbrot=s=128x72,trim=duration=1.4[b];smptebars=s=128x72[c];"
    "[a][b][c]concat=n=3,format=yuv420p"
)


def encode(folder, encoder, frames, options):
    words = f"-v error -f lavfi -i {CUTS} -frames:v {frames} -c:v {encoder} {options}".split()
    ran = subprocess.run(["ffmpeg", *to_cpu(parse_arguments(words)).arguments.words()], cwd=folder, capture_output=True)
    assert ran.returncode == 0, ran.stderr


def keyframes(path):
    """Return whether each frame that decodes is a keyframe."""
    probe = ["ffprobe", "-v", "quiet", "-show_entries", "frame=key_frame", "-of", "json", path]
    return [bool(frame["key_frame"]) for frame in json.loads(subprocess.check_output(probe))["frames"]]


def test_segments_are_equal_across_scene_cuts_and_decode_alone(tmp_path, encoder):
    encode(tmp_path, encoder, 100, "-g 50 -sc_threshold 40 -b:v 300k -flags bitexact -f segment -segment_time 1 %d.mp4")
    assert [keyframes(part) for part in sorted(tmp_path.glob("*.mp4"))] == [[True] + [False] * 49] * 2


def is_old_av1(encoder):
    """FFmpeg 5 has no way to force a keyframe out of SVT-AV1."""
    return encoder == "av1_nvenc" and subprocess.check_output(["ffmpeg", "-version"]).startswith(b"ffmpeg version 5")


def gaps_between_keyframes(path):
    return [after - before for before, after in pairwise(n for n, is_key in enumerate(keyframes(path)) if is_key)]


def test_keyframes_come_every_250_frames_by_default(tmp_path, encoder):
    encode(tmp_path, encoder, 260, "-preset p1 out.mkv")
    assert gaps_between_keyframes(tmp_path / "out.mkv") == [250]


def test_forced_keyframes_are_real_ones(tmp_path, encoder):
    encode(tmp_path, encoder, 110, "-preset p1 -force_key_frames expr:gte(t,n_forced*2) out.mkv")
    assert gaps_between_keyframes(tmp_path / "out.mkv") == pytest.approx([50, 50], abs=1 if is_old_av1(encoder) else 0)


def test_a_gop_of_zero_is_all_keyframes(tmp_path, encoder):
    if is_old_av1(encoder):
        pytest.skip("FFmpeg 5 cannot make SVT-AV1 write keyframes alone")
    encode(tmp_path, encoder, 3, "-g 0 -b:v 1M out.mkv")
    assert keyframes(tmp_path / "out.mkv") == [True] * 3
