"""The longest gap at a receiver, in seconds, between a CUDA error on air and the first frame from libx264."""

import shlex

from tests.support.box import until
from tests.support.nvenc import Nvenc
from tests.support.receiver import Receiver

LIVE = "-re -f lavfi -i testsrc2=s=1280x720:r=30 -c:v h264_nvenc -preset p5 -b:v 3000k -g 60 -f flv"
ROUNDS = 5


def measure(box):
    nvenc, gaps_s = Nvenc(box), []
    box.env["FAIL_AFTER_S"] = "2"
    box.start()
    for _ in range(ROUNDS):
        nvenc.will("ok", "later cuMemcpy failed -> CUDA_ERROR_LAUNCH_FAILED: unspecified launch failure")
        with Receiver() as receiver:
            job_id = box.cli("stream", "--", *shlex.split(LIVE), receiver.url).stdout.strip()
            # The header comes at once. The encoder's signature comes with the first frame.
            until(lambda: any(b"x264 - core" in each.data for each in receiver.connections[1:]))
            gaps_s.append(receiver.connections[1].last_at - receiver.connections[0].last_at)
            assert box.client.job(job_id)["encoder"] == "libx264"
            box.cli("cancel", job_id)
    return max(gaps_s), 3, f"720p at 30 frames a second; gaps {[round(each, 2) for each in gaps_s]} s"
