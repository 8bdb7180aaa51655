"""A new kind of server, or of job, is one new file in the package."""

import shutil
import sys
from pathlib import Path

import pytest

import hostd
from tests.support.box import free_port, until

SERVER = """
from hostd.servers.protocol import Adapter, Observation


class Library(Adapter):
    kind = "library"

    async def observe(self, server):
        return Observation(requests_waiting=await server.get("/readers.json"))


ADAPTER = Library()
"""

JOB = """
from hostd.core.claims import Claim
from hostd.core.jobs import Work
from hostd.jobs.kind import JobKind, JobRequest


class GreetingRequest(JobRequest):
    whom: str


class Greeting(JobKind):
    kind = "greeting"
    request_model = GreetingRequest

    def default_name(self, request):
        return f"greet {request.whom}"

    async def prepare(self, request, context):
        script = 'echo "hello $0"; until [ -e go ]; do sleep 0.02; done'
        return Work(["sh", "-c", script, request.whom], Claim(3 * 2**20), "a greeting is small", request.cwd)


KIND = Greeting()
"""


@pytest.fixture
def package(box):
    """A copy of hostd, which the box's daemon runs."""
    box.env["PYTHONPATH"] = str(box.folder / "site-packages")
    box.prefix = ["sh", "-c", 'shift; exec "$0" -P -m hostd "$@"', sys.executable]
    return shutil.copytree(Path(hostd.__file__).parent, box.folder / "site-packages/hostd")


def test_a_made_up_server_is_configured_started_and_shown(box, package):
    (package / "servers/library.py").write_text(SERVER)
    (box.folder / "readers.json").write_text("7")
    port = free_port()
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)]
    entry = {"kind": "library", "url": f"http://127.0.0.1:{port}", "command": command, "cwd": str(box.folder)}
    box.start(services={"books": entry | {"memory": "32MiB", "autostart": True}})
    seen = box.service_in("books", "ready", changing=False)
    assert (seen["kind"], seen["requests_waiting"]) == ("library", 7)
    assert until(lambda: box.service("books")["used_bytes"]) > 2**20
    assert "books" in box.cli("status").stdout


def test_a_made_up_job_is_configured_run_and_shown(box, package):
    (package / "jobs/greeting.py").write_text(JOB)
    box.start(presets={"morning": {"kind": "greeting", "whom": "world", "cwd": str(box.folder)}})
    job_id = box.request("POST", "/v1/jobs", {"preset": "morning"}).body["id"]
    assert box.job_in("running", job_id)["kind"] == "greeting"
    assert [(each["name"], each["memory_bytes"]) for each in box.leases()] == [("morning", 3 * 2**20)]
    (box.folder / "go").touch()
    assert (box.outcome_of(job_id), box.output_of(job_id)) == ("succeeded", "hello world\n")
