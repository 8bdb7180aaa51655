"""A stand-in Docker. As with the real one, a container's processes are the engine's children, not the client's."""

import json
import secrets
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_CLIENT = """#!{python}
import json, socket, sys
with socket.socket(socket.AF_UNIX) as engine:
    engine.connect({socket!r})
    engine.sendall(json.dumps(sys.argv[1:]).encode() + b"\\n")
    code, output = json.load(engine.makefile())
print(output, file=sys.stderr if code else sys.stdout)
sys.exit(code)
"""


@dataclass
class Container:
    id: str
    name: str | None
    process: subprocess.Popen
    removes_itself: bool
    options: dict

    def exit_code(self):
        code = self.process.wait()
        return code if code >= 0 else 128 - code


class StandInDocker:
    def __init__(self, box):
        self.containers = []
        self.refuses_to_stop = False
        self.start_s = 0
        self._box = box
        engine = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                verb, *arguments = json.loads(self.rfile.readline())
                with suppress(BrokenPipeError):
                    self.wfile.write(json.dumps(engine._answer(verb, arguments)).encode())

        socket_path = str(box.folder / "docker.sock")
        self._server = socketserver.ThreadingUnixStreamServer(socket_path, Handler)
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        box.install("docker", _CLIENT.format(python=sys.executable, socket=socket_path))

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def start(self, command, name=None, removes_itself=False, **options):
        self.containers.append(
            Container(secrets.token_hex(32), name, self._box.spawn(command, **options), removes_itself, options)
        )
        return self.containers[-1]

    def _answer(self, verb, arguments):
        if verb == "run":
            return self._run(arguments)
        wanted = arguments[0 if verb == "rename" else -1]
        container = next((each for each in self._existing() if wanted in (each.id, each.name)), None)
        if container is None:
            return 1, f"Error: No such container: {wanted}"
        if verb == "rename":
            container.name = arguments[1]
            return 0, ""
        if verb == "inspect":
            is_running = container.process.poll() is None
            state = {"Running": is_running, "Pid": container.process.pid if is_running else 0}
            return 0, json.dumps([{"Id": container.id, "State": state, **self._settings(container)}])
        if verb == "start":
            time.sleep(self.start_s)
            if container.process.poll() is not None:
                container.process = self._box.spawn(container.process.args, **container.options)
            return 0, container.name
        if verb == "stop":
            return self._stop(container, int(arguments[1]))
        assert verb == "wait"
        return 0, container.exit_code()

    def _existing(self):
        return (each for each in self.containers if not each.removes_itself or each.process.poll() is None)

    def _settings(self, container):
        program, *arguments = map(str, container.process.args)
        return {"Path": program, "Args": arguments, "HostConfig": {"AutoRemove": container.removes_itself}}

    def _run(self, arguments):
        options = {}
        while (word := arguments.pop(0)).startswith("-"):
            options[word] = word in ("-d", "--rm") or arguments.pop(0)
        if "--name" in options and any(each.name == options["--name"] for each in self._existing()):
            return 125, "docker: Error response from daemon: Conflict. The container name is already in use"
        if "--cidfile" in options and Path(options["--cidfile"]).exists():
            return 125, "docker: container ID file found, make sure the other container isn't running or delete it"
        environment = self._box.env | dict([options["--env"].split("=", 1)] if "=" in options.get("--env", "") else [])
        container = self.start(arguments, options.get("--name"), "--rm" in options, env=environment)
        if "--cidfile" in options:
            Path(options["--cidfile"]).write_text(container.id)
        return (0, container.id) if "-d" in options else (container.exit_code(), "")

    def _stop(self, container, grace_s):
        if self.refuses_to_stop:
            return 1, "permission denied"
        container.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            container.process.wait(grace_s)
        container.process.kill()
        return 0, container.id
