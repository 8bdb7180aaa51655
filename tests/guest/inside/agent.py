"""Runs the scripts that arrive on the guest's virtio ports: a JSON line in, a JSON line out."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

# The agent is exempt from the OOM killer, and its scripts must not be.
KILLABLE = ["choom", "-n", "0", "--"]
OWNER = ["setpriv", "--reuid", "owner", "--regid", "owner", "--init-groups", "--reset-env"]
OWNER_ENV = ["env", "-C", "/home/owner", "XDG_RUNTIME_DIR=/run/user/1000"]
AS = {
    "root": ["bash", "-e"],
    "owner": [*OWNER, *OWNER_ENV, "bash", "-e"],
    "login": ["su", "--login", "owner", "--", "-e"],
}


def run(asked: dict) -> dict:
    # Output goes to files, so that what a script leaves in the background cannot hold the reply up.
    with (
        tempfile.NamedTemporaryFile("w", dir="/run", prefix="agent-") as script,
        tempfile.TemporaryFile(dir="/run") as out,
        tempfile.TemporaryFile(dir="/run") as err,
    ):
        script.write(asked["script"])
        script.flush()
        Path(script.name).chmod(0o644)
        command = [*KILLABLE, *AS[asked["as"]], script.name]
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True)
        try:
            code = child.wait(asked["timeout_s"])
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            code = 124
        out.seek(0)
        err.seek(0)
        texts = {"out": out.read().decode(errors="replace"), "err": err.read().decode(errors="replace")}
        return {"id": asked["id"], "code": code, **texts}


def serve(path: Path) -> None:
    port, held = os.open(path, os.O_RDWR), b""
    while True:
        if not (data := os.read(port, 65536)):  # nobody is connected
            held = b""
            time.sleep(0.1)
            continue
        *lines, held = (held + data).split(b"\n")
        for line in lines:
            with suppress(ValueError, OSError):
                reply = b"\n" + json.dumps(run(json.loads(line))).encode() + b"\n"
                while reply:
                    reply = reply[os.write(port, reply) :]


if __name__ == "__main__":
    for each in Path("/dev").glob("vport*p*"):
        threading.Thread(target=serve, args=(each,)).start()
