"""A TCP receiver for streams, which notes when each connection's data came."""

import socketserver
import threading
import time
from dataclasses import dataclass, field


@dataclass
class Connection:
    data: bytearray = field(default_factory=bytearray)
    first_at: float | None = None
    last_at: float | None = None


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        connection = Connection()
        self.server.connections.append(connection)
        while chunk := self.request.recv(65536):
            connection.data += chunk
            connection.last_at = time.monotonic()
            connection.first_at = connection.first_at or connection.last_at


class Receiver(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.connections = []
        self.url = f"tcp://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)
