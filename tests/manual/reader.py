"""Somebody at a shell, in a new home folder on a GB10 on paper."""

import os
import socket
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from hostd import Client
from tests.manual.page import ROOT
from tests.support.box import BIN, Box
from tests.support.nvml import FakeNvml
from tests.support.paper import Paper, program

CONFIG = "~/.config/hostd/config.yaml"
_EVENING_HOUR = 21


class Ran(NamedTuple):
    exit_code: int
    output: str


class Reader:
    """`box`, `nvml` and `paper` are the fixtures of those names. Change `box.env` before the first `run`."""

    def __init__(self, folder, nvml_library):
        socket.sethostname("spark")
        self.home = folder / "home"
        self.home.mkdir()
        self.box = Box(folder)
        self.box.state = self.home / ".local/state/hostd"
        self.box.client = Client(state_dir=self.box.state)
        self.nvml = FakeNvml(nvml_library, folder / "nvml")
        self.box.env = self.nvml.env | {
            "HOME": str(self.home),
            "USER": "me",
            "LANG": "C.UTF-8",
            "PATH": f"{folder / 'bin'}:{Path(__file__).with_name('bin')}:{BIN}:{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",  # as at a terminal, where both streams keep their order
            "TZ": f"Etc/GMT{(time.gmtime().tm_hour - _EVENING_HOUR + 12) % 24 - 12:+}",
            "STAND_IN": str(folder),
            "STAND_IN_SOURCE": str(ROOT / "tests/support/live"),
        }
        self.paper = Paper(self.box, self.nvml)
        self._shell = None
        self._commands_run = 0
        self.write(CONFIG, "")

    def write(self, name, text):
        """Save a file in the home folder, and return its path."""
        if name == CONFIG and "\nguard:" not in f"\n{text}":
            text += '\nguard: "off"\n'
        path = self.home / name.removeprefix("~/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def script(self, name, code):
        """Save a Python script that may call `hold_gib(size)`. It has os, sys and time."""
        return self.write(name, program(code)[-1])

    def start_daemon(self):
        if not self.box.state.exists():
            self.run(f"hostd serve 2>>{self.box.folder}/daemon.log &")
            self.run("until hostd status; do kill -0 $! || break; done")

    def run(self, command):
        """Type a command, or several. The exit code is that of the last one that failed."""
        if self._shell is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
            self._shell = self.box.spawn([*self.box.prefix, "bash"], cwd=self.home, **pipes)
            print("trap 'failed=$?' ERR", file=self._shell.stdin)
        self._commands_run += 1
        typed = self.box.folder / f"typed-{self._commands_run}"
        typed.write_text(command + "\n")
        print(f"failed=0; source {typed} </dev/null >{typed}.output 2>&1; echo $failed", file=self._shell.stdin)
        exit_code = int(self._shell.stdout.readline())
        return Ran(exit_code, typed.with_suffix(".output").read_text().replace(str(self.home), "/home/me"))
