"""Finding the real ffmpeg when hostd itself may be on the PATH under that name."""

import os
import shutil
from pathlib import Path

from hostd.errors import HostdError

# The programs that were run as ffmpeg on the way here. If one of them led back to hostd, it is a script that calls it.
TRIED_VARIABLE = "HOSTD_FFMPEG_TRIED"


def find_ffmpeg(name: str) -> str:
    tried = os.environ.get(TRIED_VARIABLE, "").split(os.pathsep)
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    for program in filter(None, (shutil.which(name, path=folder) for folder in folders)):
        if program not in tried and Path(program).resolve().name not in ("hostd", "hostd-ffmpeg"):
            return program
    raise HostdError(f"cannot find the real {name}; install ffmpeg, or set 'ffmpeg' in the config to its path")


def marked_as_tried(program: str) -> dict[str, str]:
    return {TRIED_VARIABLE: os.pathsep.join(filter(None, [os.environ.get(TRIED_VARIABLE), program]))}


def ffprobe_beside(ffmpeg: str) -> str:
    return shutil.which("ffprobe", path=str(Path(ffmpeg).parent)) or "ffprobe"
