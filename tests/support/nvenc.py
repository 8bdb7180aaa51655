"""Controls for faulty_ffmpeg.py."""

import json
import shutil
import sys
from pathlib import Path


class Nvenc:
    def __init__(self, box):
        self._faults = box.folder / "faults"
        box.env |= {"FAULTS": str(self._faults), "REAL_FFMPEG": shutil.which("ffmpeg")}
        script = Path(__file__).with_name("faulty_ffmpeg.py")
        box.install("ffmpeg", f"#!{sys.executable}\n{script.read_text()}")
        self.will("ok")

    def will(self, *turns):
        self._faults.write_text("\n".join(turns))

    @property
    def calls(self):
        return [json.loads(line) for line in self._faults.with_suffix(".calls").read_text().splitlines()]
