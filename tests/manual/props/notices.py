import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


def prepare(reader):
    """A stand-in ntfy, which keeps its latest message in a file."""

    class Ntfy(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reader.write("last-notice", f"{sent['title']}\n{sent['message']}\n")
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    threading.Thread(target=HTTPServer(("127.0.0.1", 2586), Ntfy).serve_forever, daemon=True).start()
