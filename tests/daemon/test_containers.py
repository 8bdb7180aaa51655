"""Container jobs, against a stand-in docker."""

import pytest

from hostd.core.units import MIB
from tests.support.box import python, until, until_exists

pytestmark = pytest.mark.long

HOLD = python("import time; data = b'x' * (150 << 20); time.sleep(600)")
STUBBORN = python(
    "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); open('deaf', 'w'); time.sleep(600)"
)


def test_a_containers_memory_counts_toward_its_job(box, docker):
    box.start().submit(["docker", "run", "--rm", "image", *HOLD], memory="200MiB")
    until(lambda: box.memory()["promised_bytes"] < 50 * MIB < box.memory()["leases_bytes"])


@pytest.mark.parametrize("options", [[], ["-d"]])
def test_cancelling_ends_a_container_that_ignores_sigterm_before_its_lease_ends(box, docker, options):
    box.start(stop_timeout="1s").submit(["docker", "run", *options, "image", *STUBBORN])
    until((box.folder / "deaf").exists)
    box.client.cancel("1")
    until(lambda: not box.leases())
    assert docker.containers[0].process.poll() == -9
    assert box.client.job("1")["outcome"] == "cancelled"


def test_a_container_that_cannot_be_stopped_keeps_its_lease_and_says_so(box, docker):
    docker.refuses_to_stop = True
    box.start().submit(["docker", "run", "-d", "image", "sleep", "600"])
    until(lambda: docker.containers)
    box.client.cancel("1")
    assert "permission denied" in until(lambda: box.client.job("1")["detail"])
    assert len(box.leases()) == 1
    docker.containers[0].process.kill()
    assert box.client.wait("1")["outcome"] == "cancelled"


def test_a_detached_container_keeps_its_job_going_across_a_restart(box, docker):
    box.start()
    ran = box.cli("run", "--memory", "64MiB", "--", "docker", "run", "-d", "image", *until_exists("go", "exit 3"))
    assert (ran.returncode, ran.stdout.strip()) == (0, docker.containers[0].id)
    until(lambda: box.leases()[0]["container"])
    box.kill_daemon()
    assert box.restart().client.job("1")["state"] == "running"
    (box.folder / "go").touch()
    assert box.client.wait("1")["exit_code"] == 3


def test_a_container_that_a_script_starts_is_found_by_name(box, docker):
    script = box.install("launch", f'#!/bin/sh\ndocker run -d --name train image {HOLD[0]} -c "{HOLD[2]}"\n')
    box.start().submit([str(script)], container="train", memory="200MiB")
    until(lambda: box.memory()["leases_bytes"] > 150 * MIB)
    assert box.cli("cancel", "1").returncode == 0
    assert docker.containers[0].process.poll() == -15


def test_a_container_that_was_already_running_is_neither_credited_nor_stopped(box, docker):
    container = docker.start(HOLD, name="chat")
    box.start().submit(["sleep", "600"], container="chat", memory="200MiB")
    until(lambda: box.leases() and box.leases()[0]["used_bytes"] is not None)
    assert box.memory()["promised_bytes"] > 190 * MIB
    box.client.cancel("1")
    assert box.client.wait("1")["outcome"] == "cancelled"
    assert container.process.poll() is None


def test_a_lease_finds_its_container_later_and_ends_with_it(box, docker):
    box.start().client.acquire("train", memory="200MiB", container="train")
    container = docker.start(["sleep", "600"], name="train")
    until(lambda: box.leases()[0]["expires_at"] is None)
    container.process.kill()
    until(lambda: not box.leases())


def test_a_container_that_replaces_an_older_one_is_the_jobs(box, docker):
    old = docker.start(["sleep", "600"], name="web", removes_itself=True)
    restart = "until [ -e go ]; do sleep 0.02; done; docker stop -t 1 web; docker run --name web image sleep 600"
    box.start().submit(["sh", "-c", restart], container="web")
    until(lambda: old.id in (box.state / "hostd.db-wal").read_bytes().decode("latin-1"))
    (box.folder / "go").touch()
    until(lambda: len(docker.containers) == 2)
    box.cli("cancel", "1")
    assert docker.containers[1].process.poll() == -15


@pytest.mark.parametrize("script", ["echo permission denied >&2; exit 1", "echo a banner"])
def test_a_docker_that_cannot_be_asked_is_named(box, script):
    box.install("docker", f"#!/bin/sh\n{script}\n")
    refused = box.start().cli("submit", "--memory", "1MiB", "--container", "web", "true")
    assert "cannot ask Docker about web" in refused.stderr
