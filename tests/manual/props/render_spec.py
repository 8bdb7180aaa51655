import subprocess

from tests.support.media import SUBTITLES
from tests.support.nvenc import Nvenc

PICTURE = "testsrc2=s=320x180:r=1:d=1"
SOURCES = {
    "beach.jpg": [PICTURE],
    "moon.png": [PICTURE],
    "waves.mov": ["testsrc2=s=320x180:d=6", "sine=d=6"],
    "music.mp3": ["sine=d=2"],
    "moon.wav": ["sine=d=2"],
    "waves.wav": ["sine=d=4"],
}


def prepare(reader):
    for name, sources in SOURCES.items():
        inputs = [word for source in sources for word in ("-f", "lavfi", "-i", source)]
        subprocess.run(["ffmpeg", "-v", "error", *inputs, reader.home / name], check=True)
    reader.write("holiday.srt", SUBTITLES)
    Nvenc(reader.box)
