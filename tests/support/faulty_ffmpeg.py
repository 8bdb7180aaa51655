"""The real ffmpeg, with an NVENC that works or fails to order. When it works, libx264 does the encoding.

Each NVENC run takes the next line of $FAULTS: `ok`, `open TEXT`, or `later TEXT` to fail once some video is out.
The last line stands for all later runs. Every run's arguments are appended to $FAULTS.calls.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

faults, real, words = Path(os.environ["FAULTS"]), os.environ["REAL_FFMPEG"], sys.argv[1:]
with faults.with_suffix(".calls").open("a") as calls:
    print(json.dumps({"words": words, "niceness": os.nice(0)}), file=calls)
if "h264_nvenc" not in words:
    os.execv(real, [real, *words])

turn, *later = faults.read_text().splitlines()
faults.write_text("\n".join(later or [turn]))
when, _, complaint = turn.partition(" ")
words = [{"h264_nvenc": "libx264", "-cq": "-crf", "p5": "ultrafast"}.get(word, word) for word in words]
if when == "ok":
    os.execv(real, [real, *words])
if when == "open":  # as the real one does, read some input and create the output first
    words[words.index("libx264") + 1 : 0] = ["-tune", "none-such"]
    subprocess.run([real, *words], close_fds=False, stderr=subprocess.DEVNULL)
else:
    subprocess.run([real, *words[:-1], "-t", os.environ.get("FAIL_AFTER_S", "0.6"), words[-1]], close_fds=False)
sys.exit(f"[h264_nvenc @ 0x55d0] {complaint}")
