import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.media import SUBTITLES, make_clip


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("media") / "in.mp4"
    make_clip(path)
    return path


@pytest.fixture
def studio(box, clip):
    """A box whose folder holds in.mp4 and subs.srt, and where NVENC fails for real even if there is a GPU."""
    shutil.copy(clip, box.folder)
    (box.folder / "subs.srt").write_text(SUBTITLES)
    box.env["CUDA_VISIBLE_DEVICES"] = ""
    return box


class Nvenc:
    def __init__(self, box):
        self._faults = box.folder / "faults"
        box.env |= {"FAULTS": str(self._faults), "REAL_FFMPEG": shutil.which("ffmpeg")}
        script = Path(__file__).parent.parent / "support/faulty_ffmpeg.py"
        box.install("ffmpeg", f"#!{sys.executable}\n{script.read_text()}")
        self.will("ok")

    def will(self, *turns):
        self._faults.write_text("\n".join(turns))

    @property
    def calls(self):
        return [json.loads(line) for line in self._faults.with_suffix(".calls").read_text().splitlines()]


@pytest.fixture
def nvenc(studio):
    return Nvenc(studio)
