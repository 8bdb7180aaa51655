import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message, manner = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.path.split("/")[1]
        self.server.received.setdefault(manner, []).append(message)
        if manner == "hangs":
            self.server.is_over.wait()
            return
        self.send_response(403 if manner == "forbids" else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    """It works, forbids or hangs, as the first part of the path says."""

    secret = "s3cr3t-t0ken"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received, self.is_over = {}, threading.Event()

    def url(self, manner, port=None):
        return f"json://127.0.0.1:{port or self.server_port}/{manner}/{self.secret}?rto=100"


@pytest.fixture
def webhook(box):
    box.env["no_proxy"] = "127.0.0.1"
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.is_over.set()
        server.shutdown()
