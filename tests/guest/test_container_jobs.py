"""Jobs that start containers. The daemon is an ordinary user's, and Docker's containers are root's."""

import pytest

from hostd.core.units import MIB

EATING = "eat 80 900"
COMPOSE = f"""
services:
  one: {{image: box, command: {EATING}, network_mode: none}}
  two: {{image: box, command: {EATING}, network_mode: none, restart: always}}
"""
RUN = "run --network none"


@pytest.fixture(scope="module")
def guest(booted_guest):
    """One daemon serves all of these, since its start takes most of a minute. Each engine has an idle container."""
    booted_guest.clean()
    booted_guest.write("compose.yaml", COMPOSE)
    booted_guest.owner(f"for engine in docker podman; do $engine {RUN} --detach --name idle box sleep infinity; done")
    yield booted_guest.start(stop_timeout="1s", memory={"floor": "700MiB", "critical": "400MiB"})
    assert "Traceback" not in booted_guest.daemon_log()


def eaters(guest):
    """Zombies are left out, since an idle container's `sleep` reaps none."""
    return guest.run("pgrep -x -r R,S,D eat").out.split()


def oom_scores(guest):
    return {guest.root(f"cat /proc/{pid}/oom_score_adj") for pid in eaters(guest)}


@pytest.mark.parametrize(
    ("command", "mib"),
    [
        (f"docker exec idle {EATING}", 80),
        (f"docker {RUN} --restart always box {EATING}", 80),
        ("docker compose up", 160),
        ("docker compose run --rm -T one", 80),
        (f"podman exec idle {EATING}", 80),
    ],
)
def test_what_a_command_starts_is_counted_and_ends_with_its_job(guest, command, mib):
    job = guest.submit(command.split(), memory="300MiB")
    guest.until(lambda: any((each["used_bytes"] or 0) > mib * MIB for each in guest.status()["leases"]))
    guest.until(lambda: oom_scores(guest) == {"500"})
    guest.api("DELETE", f"/v1/jobs/{job}")
    assert (guest.outcome_of(job), guest.status()["leases"]) == ("cancelled", [])
    assert eaters(guest) == []
    assert guest.owner(f"{command.split()[0]} ps --format '{{{{.Names}}}}'") == "idle"


def test_a_job_lasts_for_as_long_as_docker_restarts_its_container(guest):
    fails_once = "test -e /tmp/ran && exec sleep 8; touch /tmp/ran; sleep 8; exit 1"
    job = guest.submit(["docker", *RUN.split(), "-d", "--restart", "on-failure", "box", "sh", "-c", fails_once])
    assert guest.outcome_of(job) == "succeeded"
    assert guest.owner("docker inspect --format '{{.RestartCount}} {{.State.Status}}' $(docker ps -lq)") == "1 exited"


@pytest.mark.parametrize("launch", [f"docker {RUN} --rm box", "docker exec idle"])
def test_the_guard_stops_a_runaway_container_with_no_docker_command_and_no_kernel_kill(guest, launch):
    kernel_kills = guest.root("grep oom_kill /proc/vmstat")
    innocent = guest.submit(["eat", "260", "900"], memory="300MiB")
    runaway = guest.submit(
        [*launch.split(), "sh", "-c", "eat 8 900 & read go <$(mkfifo /tmp/go; echo /tmp/go); eat 4000 900 60"]
    )
    guest.until(lambda: oom_scores(guest) == {"500"} and len(eaters(guest)) == 2)
    guest.until(lambda: any(each["container"] for each in guest.status()["leases"]))
    guest.until("! pgrep -f '^docker (context|exec --user)'")
    guest.root("chmod -x /usr/bin/docker")
    try:
        guest.root("echo >/proc/$(pgrep -u root -x -r R,S,D eat)/root/tmp/go")
        assert guest.outcome_of(runaway) == "stopped"
    finally:
        guest.root("chmod +x /usr/bin/docker")
    assert guest.root("grep oom_kill /proc/vmstat") == kernel_kills
    assert (guest.job(innocent)["state"], len(eaters(guest))) == ("running", 1)
    actions = guest.api("GET", "/v1/guard")["actions"]
    [said] = [each["message"] for each in actions if each["job_id"] == runaway]
    assert said.startswith(f"the guard stopped job {runaway} ({guest.job(runaway)['name']}): it used")
    guest.api("DELETE", f"/v1/jobs/{innocent}")
    assert guest.outcome_of(innocent) == "cancelled"
