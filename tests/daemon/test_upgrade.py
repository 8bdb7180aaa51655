"""Installing this version over a 0.2.0 whose daemon is running.

That daemon goes on starting helpers by their module names, and from then on gets this version's.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import psutil
import pytest
from safetensors.numpy import save_file

import hostd
from tests.support.box import until, until_exists
from tests.support.media import decodes_cleanly
from tests.support.stand_ins import StandIn

pytestmark = pytest.mark.long

OLD_VERSION, OLD_COMMIT = "0.2.0", "4417a3644aa83cdf448c3fa02c1de8f482ceb632"
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def installed(box, paper):
    """The folder from which the box's daemon, helpers and CLI import hostd. At first it holds the old version."""
    archive = subprocess.run(["git", "archive", OLD_COMMIT, "hostd"], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"git has no {OLD_VERSION} here; try 'git fetch --unshallow': {archive.stderr.decode().strip()}")
    folder = box.folder / "site-packages"
    folder.mkdir()
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    box.env["PYTHONPATH"] = str(folder)
    # As the systemd unit starts it. The `hostd` script belongs to this version.
    box.prefix += ["sh", "-c", 'shift; exec "$0" -P -m hostd "$@"', sys.executable]
    assert box.start().client.status()["version"] == OLD_VERSION
    return folder


def upgrade(installed):
    shutil.rmtree(installed / "hostd")
    shutil.copytree(CHECKOUT / "hostd", installed / "hostd")


def restart(box):
    box.daemon.terminate()
    assert box.daemon.wait() == 0
    assert box.restart().client.status()["version"] == hostd.__version__


def queue(box, **job):
    """Not through the client, which may send fields that the old daemon does not know."""
    reply = box.request("POST", "/v1/jobs", {"cwd": str(box.folder), **job})
    assert reply.status == 201, reply.body
    return reply.body["id"]


def command(box, words, **terms):
    return queue(box, kind="command", command=words, memory="1GiB", **terms)


def render(box, output, **terms):
    spec = {"output": output, "size": "64x64", "scenes": [{"color": "navy", "duration": "0.2s"}]}
    return queue(box, kind="render", spec=spec, encoder="cpu", **terms)


def stderr_of(box, *arguments):
    ran = box.cli(*arguments)
    assert (ran.returncode, "Traceback" in ran.stderr) == (0, False), ran.stderr
    assert ran.stdout
    return ran.stderr


def under_way(box, job_id):
    """Wait for its command, since a wrapper that is still importing cannot survive its files being replaced."""
    job = box.job_in("running", job_id)
    until(lambda: all(psutil.Process(each["pid"]).children() for each in box.leases()))
    return job


def test_the_old_daemon_finishes_its_running_and_queued_jobs_after_an_install(box, installed):
    running = command(box, until_exists(box.folder / "go", then="echo running"))
    # The first of these takes the spare wrapper, which is the old version's.
    queued = [command(box, ["echo", "queued"], after=[running]) for _ in range(3)]
    failing = command(box, ["sh", "-c", "exit 7"], after=[running])
    film = render(box, "film.mp4", after=[running])
    under_way(box, running)

    upgrade(installed)
    (box.folder / "go").touch()
    assert [box.outcome_of(job) for job in (running, *queued, film)] == ["succeeded"] * 5
    assert [box.output_of(job) for job in (running, *queued)] == ["running\n", *["queued\n"] * 3]
    assert (box.outcome_of(failing), box.client.job(failing)["exit_code"]) == ("failed", 7)
    assert box.client.job(film)["encoder"] == "libx264"
    assert decodes_cleanly(box.folder / "film.mp4")
    assert box.client.status()["version"] == OLD_VERSION


def test_the_old_daemon_can_start_its_nvml_helper_anew_after_an_install(box, installed):
    upgrade(installed)
    box.client.reload()
    assert until(lambda: box.memory()["kind"] == "unified")


def test_the_newer_cli_says_to_restart_the_daemon_until_that_is_done(box, installed):
    running = command(box, until_exists(box.folder / "never"))
    command(box, ["true"], after=[running])
    assert box.outcome_of(command(box, ["true"])) == "succeeded"

    upgrade(installed)
    for verb in ("status", "jobs"):
        assert "restart" in stderr_of(box, verb)
    restart(box)
    for verb in ("status", "jobs"):
        assert "restart" not in stderr_of(box, verb)


def test_jobs_and_their_history_outlast_the_restart_into_this_version(box, installed):
    ended = [command(box, ["echo", "long ago"]), command(box, ["sh", "-c", "exit 3"]), render(box, "old.mp4")]
    assert [box.outcome_of(job) for job in ended] == ["succeeded", "failed", "succeeded"]
    history = [box.client.job(job) for job in ended]
    waits = until_exists(box.folder / "go", then="echo once >> runs")
    started_before = under_way(box, command(box, waits))["id"]
    queued = [command(box, ["true"], after=[started_before]), render(box, "new.mp4", after=[started_before])]

    upgrade(installed)
    assert box.outcome_of(command(box, ["true"])) == "succeeded"  # which uses up the old version's spare wrapper
    started_after = under_way(box, command(box, waits))["id"]
    restart(box)
    assert {lease["job_id"] for lease in box.leases()} == {started_before, started_after}
    (box.folder / "go").touch()
    assert [box.outcome_of(job) for job in (started_before, started_after, *queued)] == ["succeeded"] * 4
    assert (box.folder / "runs").read_text() == "once\n" * 2
    assert decodes_cleanly(box.folder / "new.mp4")

    for before in history:
        now = box.client.job(before["id"])
        assert {field: now[field] for field in before} == before
        assert stderr_of(box, "show", before["id"]) == ""
    assert box.output_of(ended[0]) == "long ago\n"
    failed = box.client.job(ended[1])
    assert box.client.jobs(name=failed["name"], outcome="failed", since=failed["finished_at"])["jobs"] == [failed]


def test_a_sleeping_service_and_a_queued_image_outlast_the_restart_into_this_version(box, paper, installed):
    chat, images = paper.vllm(share=0.5), StandIn.comfyui(box)
    images.start_by_hand()
    services = {"chat": chat.managed | {"autostart": True, "lend": {"by": "sleep"}}, "images": images.watched}
    (box.folder / "config.yaml").write_text(json.dumps(box.config | {"services": services}))
    box.client.reload()
    box.service_in("chat", "ready", changing=False)
    box.client.control("chat", "sleep")
    box.service_in("chat", "asleep", changing=False)
    workflow = {"1": {"class_type": "EmptyImage", "inputs": {"width": 64, "height": 64}}}

    upgrade(installed)
    images.set("hold draw")
    running, queued = (queue(box, kind="image", workflow=workflow) for _ in range(2))
    images.reach("draw")
    restart(box)
    images.unset("hold draw")
    assert [box.outcome_of(job) for job in (running, queued)] == ["succeeded"] * 2
    assert box.service_in("chat", "asleep")["goal"] == "asleep"
    box.client.control("chat", "stop")  # which needs the wrapper that the old daemon recorded
    box.service_in("chat", "down", changing=False, failed=False)


def test_the_old_daemon_still_warms_a_model_and_reports_its_metrics_after_an_install(box, installed):
    save_file({"weights": numpy.zeros(1024)}, box.folder / "model.safetensors")
    upgrade(installed)
    assert box.outcome_of(queue(box, kind="load", model="model.safetensors")) == "succeeded"
    assert box.request("GET", "/metrics").status == 200
