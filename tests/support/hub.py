"""Hugging Face's list of a model's files, and the files themselves, served on loopback from a folder."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

COMMIT = "c0ffee" * 6 + "c0ff"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.server, unquote(self.path.partition("?")[0])
        hub.paths.append(path)
        route = rf"(?:/api/models)?/([^/]+/[^/]+)(/tree/{COMMIT})?(?:/resolve/{COMMIT}/(.*))?"
        name, is_tree, file = re.fullmatch(route, path).groups()
        folder = hub.folder / name
        if hub.answer:
            self.reply(*hub.answer)
        elif not folder.is_dir():
            self.reply(401, b"{}", {"X-Error-Code": "RepoNotFound"})
        elif file is None:
            files = (each for each in folder.rglob("*") if each.is_file())
            sizes = {str(each.relative_to(folder)): each.stat().st_size for each in files}
            tree = [{"type": "file", "oid": "0", "path": each, "size": size} for each, size in sizes.items()]
            siblings = [{"rfilename": each, "size": None if hub.is_mirror else size} for each, size in sizes.items()]
            self.reply(200, json.dumps(tree if is_tree else {"id": name, "sha": COMMIT, "siblings": siblings}).encode())
        elif name in hub.tokens and self.headers["Authorization"] != f"Bearer {hub.tokens[name]}":
            self.reply(401, b"{}", {"X-Error-Code": "GatedRepo"})
        else:
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            with (folder / file).open("rb") as opened:
                opened.seek(first)
                self.reply(206, opened.read(last + 1 - first))

    def reply(self, status, body, headers=None):
        self.server.sent_bytes += len(body)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serve_hub(folder):
    """`tokens` gates models by name, `answer` replaces every reply, and a mirror gives sizes only in its tree."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.folder, hub.url = folder, f"http://127.0.0.1:{hub.server_port}"
        hub.tokens, hub.answer, hub.paths, hub.sent_bytes = {}, None, [], 0
        hub.is_mirror = False
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        yield hub
        hub.shutdown()
