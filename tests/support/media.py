"""Making test clips, and looking at what ffmpeg wrote."""

import json
import re
import subprocess

SUBTITLES = "1\n00:00:00,000 --> 00:00:02,000\nHello\n"


def make_clip(path):
    sources = ["-f", "lavfi", "-i", "testsrc2=s=1280x720:d=2", "-f", "lavfi", "-i", "sine=d=2"]
    subprocess.run(["ffmpeg", "-v", "error", *sources, "-preset", "ultrafast", "-c:a", "aac", path], check=True)


def video_streams(path):
    probe = ["ffprobe", "-v", "error", "-select_streams", "v", "-count_packets", "-show_streams", "-of", "json"]
    return json.loads(subprocess.check_output([*probe, f"file:{path}"]))["streams"]


def decodes_cleanly(path):
    played = subprocess.run(["ffmpeg", "-v", "error", "-i", f"file:{path}", "-f", "null", "-"], capture_output=True)
    return (played.returncode, played.stderr) == (0, b"")


def x264_settings(path):
    return re.search(rb"x264 - core.*?options: ([ -~]+)", path.read_bytes())[1].decode().split()
