"""Configuring, steering and calling the stand-in servers in live/."""

import json
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

from tests.support.box import free_port, until

_LIVE = Path(__file__).with_name("live")


class Answer(NamedTuple):
    status: int
    body: object
    headers: object


def open_url(url, body=None, headers=(), method=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **dict(headers)}, method=method)
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=90)
    except urllib.error.HTTPError as refusal:
        return refusal


def call(url, body=None, **options):
    with open_url(url, body, **options) as response:
        content = response.read()
        is_json = "json" in response.headers.get("Content-Type", "") and content
        return Answer(response.status, json.loads(content) if is_json else content, response.headers)


class StandIn:
    def __init__(self, box, name, kind, words, env):
        self._box = box
        self.name = name
        self.folder = box.folder / name
        self.folder.mkdir()
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.command = [sys.executable, *words, "--port", str(port)]
        self.env = {"STAND_IN": str(self.folder), **env}
        self.watched = {"kind": kind, "url": self.url}
        self.managed = self.watched | {"command": self.command, "env": self.env}
        self.on_demand = {"command": [*self.command[:-1], "{{port}}"], "env": self.env, "on_demand": True}

    @classmethod
    def vllm(cls, box, name="chat", share=0.67, **env):
        words = [str(_LIVE / "vllm"), "serve", "--enable-sleep-mode", "--gpu-memory-utilization", str(share)]
        return cls(box, name, "vllm", words, {"SIZE_GIB": str(24 * share), **env})

    @classmethod
    def sglang(cls, box, size_gib, share):
        words = [str(_LIVE / "sglang"), "serve", "lark", "--mem-fraction-static", str(share)]
        return cls(box, "lark", "sglang", words, {"SIZE_GIB": str(size_gib)})

    @classmethod
    def engine(cls, box, name, size_gib=1, **env):
        env = {"MODEL": f"org/{name}", "SIZE_GIB": size_gib, **env}
        return cls(box, name, "generic", [str(_LIVE / "engine.py")], {key: str(value) for key, value in env.items()})

    @classmethod
    def comfyui(cls, box, name="images"):
        return cls(box, name, "comfyui", [str(_LIVE / "main.py"), "--disable-auto-launch"], {})

    @property
    def gateway(self):
        return self._box.service(self.name)["gateway"]

    def start_by_hand(self):
        process = self._box.spawn(self.command, env=self._box.env | self.env)
        until(self._answers)
        return process

    def set(self, *names):
        for name in names:
            (self.folder / name).touch()

    def unset(self, name):
        (self.folder / name).unlink()

    def journal(self):
        file = self.folder / "journal"
        return file.read_text().splitlines() if file.exists() else []

    def reach(self, step, times=1):
        until(lambda: self.journal().count(step) >= times)

    def _answers(self):
        try:
            return call(self.url)
        except OSError:
            return None
