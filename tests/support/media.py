"""Making test clips, and looking at what ffmpeg wrote."""

import json
import re
import subprocess

SUBTITLES = "1\n00:00:00,000 --> 00:00:02,000\nHello\n"


def make_clip(path):
    sources = ["-f", "lavfi", "-i", "testsrc2=s=1280x720:d=2", "-f", "lavfi", "-i", "sine=d=2"]
    subprocess.run(["ffmpeg", "-v", "error", *sources, "-preset", "ultrafast", "-c:a", "aac", path], check=True)


def make_clip_with_cuts(path):
    """Twelve seconds at 24 frames a second, with scene cuts at 2, 4.5 and 6.5 s."""
    scenes = [("testsrc2", 2), ("mandelbrot", 2.5), ("smptebars", 2), ("testsrc", 5.5)]
    graph = "".join(f"{name}=s=320x180:r=24,trim=duration={length_s}[{name}];" for name, length_s in scenes)
    graph += "".join(f"[{name}]" for name, _ in scenes) + "concat=n=4,fps=24,format=yuv420p"
    sources = ["-f", "lavfi", "-i", graph, "-f", "lavfi", "-i", "sine=d=12"]
    subprocess.run(["ffmpeg", "-v", "error", *sources, "-preset", "ultrafast", path], check=True)


def video_streams(path):
    probe = ["ffprobe", "-v", "error", "-select_streams", "v", "-count_packets", "-show_streams", "-of", "json"]
    return json.loads(subprocess.check_output([*probe, f"file:{path}"]))["streams"]


def decodes_cleanly(path):
    played = subprocess.run(["ffmpeg", "-v", "error", "-i", f"file:{path}", "-f", "null", "-"], capture_output=True)
    return (played.returncode, played.stderr) == (0, b"")


def x264_settings(path):
    return re.search(rb"x264 - core.*?options: ([ -~]+)", path.read_bytes())[1].decode().split()


def frame_count(path):
    return int(video_streams(path)[0]["nb_read_packets"])


def grey_frames(path, width, height):
    command = ["ffmpeg", "-v", "error", "-i", f"file:{path}", "-f", "rawvideo", "-pix_fmt", "gray", "-"]
    pixels = subprocess.check_output(command)
    return [pixels[start : start + width * height] for start in range(0, len(pixels), width * height)]


def loudness_lufs(path):
    measured = subprocess.run(
        ["ffmpeg", "-i", path, "-af", "ebur128", "-f", "null", "-"], capture_output=True, text=True
    )
    return float(re.findall(r"I:\s+(-?[\d.]+) LUFS", measured.stderr)[-1])
