#!/usr/bin/python3
"""A stand-in vLLM that holds HOLD_MIB of real memory in an engine child, and answers after START_S seconds.

Those in tests/support bind loopback, need aiohttp and hold no real memory, so they cannot serve from a container.
"""

import json
import os
import re
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CAPTURES = Path("/opt/hostd/captures")


def option(name: str, default: str) -> str:
    words = [part for word in sys.argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return words[words.index(name) + 1] if name in words else default


MODEL = option("--model", option("serve", "smol"))
NAME = option("--served-model-name", MODEL)


def start_engine() -> None:
    (ready, tell), (gone, alive) = os.pipe(), os.pipe()
    if not os.fork():
        os.close(alive)
        _held = b"x" * (int(os.environ.get("HOLD_MIB", 100)) << 20)
        os.write(tell, b"1")
        os.read(gone, 1)
        os._exit(0)
    os.read(ready, 1)


class Handler(BaseHTTPRequestHandler):
    tokens = 0

    def do_GET(self) -> None:
        if self.path == "/metrics":
            text = (CAPTURES / "metrics-idle.txt").read_text()
            text = re.sub(r"(?m)^(vllm:prompt_tokens_total{.*}) .*", rf"\1 {Handler.tokens}", text)
            share = option("--gpu-memory-utilization", "0.92")
            self.reply(text.replace('utilization="0.92"', f'utilization="{share}"'))
        elif self.path == "/v1/models":
            listing = json.loads((CAPTURES / "v1-models.json").read_text())
            listing["data"][0] |= {"id": NAME, "root": MODEL}
            self.reply(json.dumps(listing))
        else:
            self.reply("", 200 if self.path == "/health" else 404)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/completions":
            self.reply("", 404)
            return
        Handler.tokens += 1
        self.reply(json.dumps({"model": NAME, "choices": [{"text": " 8"}]}))

    def reply(self, text: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.send_header("Content-Type", "application/json" if text.startswith("{") else "text/plain")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # a container's first process has no default action
    start_engine()
    time.sleep(float(os.environ.get("START_S", 0)))
    ThreadingHTTPServer((option("--host", "0.0.0.0"), int(option("--port", "8000"))), Handler).serve_forever()
