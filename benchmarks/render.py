"""A render through hostd, failed NVENC attempt included, as a multiple of the same libx264 command run directly."""

import subprocess
import time
from pathlib import Path
from statistics import median

from hostd._yaml_file import read_model
from hostd.video.spec.captions import CAPTIONS_FILE, captions_text
from hostd.video.spec.model import Spec
from hostd.video.spec.timeline import lay_out

EXAMPLE = Path(__file__).parent.parent / "examples/tour.yaml"
ROUNDS = 7


def timed(run):
    started = time.perf_counter()
    run().check_returncode()
    return time.perf_counter() - started


def measure(box):
    box.env["CUDA_VISIBLE_DEVICES"] = ""  # so that NVENC fails on any machine
    box.start()
    spec = read_model(EXAMPLE, Spec)
    (box.folder / CAPTIONS_FILE).write_text(captions_text(spec, lay_out(spec, {})))
    through_hostd, direct = [], []
    for _ in range(ROUNDS):
        through_hostd.append(timed(lambda: box.cli("render", EXAMPLE, "-y", "-o", "out.mp4", timeout=None)))
        failed, made = box.client.wait(box.jobs()[0]["id"])["attempts"]
        assert (failed["encoder"], made["encoder"]) == ("h264_nvenc", "libx264")
        direct.append(timed(lambda command=made["command"]: subprocess.run(command, cwd=box.folder)))
    account = f"hostd {[round(each, 2) for each in through_hostd]} s, direct {[round(each, 2) for each in direct]} s"
    return (
        median(through_hostd) / median(direct),
        1.10,
        f"{account}; the failed attempt took {failed['duration_s']:.2f} s",
    )
