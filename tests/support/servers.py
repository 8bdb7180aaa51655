"""Starting the stand-in vLLM."""

import subprocess
import sys
from pathlib import Path

from tests.support.box import DATA, free_port, until


class StandInVllm:
    def __init__(self, box, *options, hold_mib=0, port=None, prefix=(), env=None):
        self._box = box
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._replay = box.folder / f"metrics-{self.port}"
        command = [
            *prefix,
            sys.executable,
            Path(__file__).with_name("vllm"),
            "serve",
            "model",
            "--port",
            str(self.port),
        ]
        env = box.env | {"REPLAY": str(self._replay), "HOLD_MIB": str(hold_mib)} | (env or {})
        self.process = box.spawn([*command, *options], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.engine_pid = int(self.process.stdout.readline())

    def replay(self, capture="idle", share="0.92"):
        metrics = (DATA / f"vllm/metrics-{capture}.txt").read_text()
        draft = self._replay.with_suffix(".draft")
        draft.write_text(metrics.replace('gpu_memory_utilization="0.92"', f'gpu_memory_utilization="{share}"'))
        draft.replace(self._replay)

    def stop(self):
        self.process.stdin.close()
        self.process.kill()
        self.process.wait()

    def seen_as(self, state):
        """Return the daemon's view of this server, once it is in `state`."""

        def look():
            services = self._box.client.status()["services"]
            return [each for each in services if str(each["url"]).endswith(f":{self.port}") and each["state"] == state]

        return until(look)[0]
