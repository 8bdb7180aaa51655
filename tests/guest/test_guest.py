"""The guest is what the other tests take it for."""

import pytest


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_the_stand_in_serves_from_a_container(guest, engine):
    guest.owner(f"{engine} run --detach --network host box vllm serve tiny --port 8123")
    guest.until("curl -f localhost:8123/health")

    assert guest.http("GET", "http://localhost:8123/v1/models")[1]["data"][0]["id"] == "tiny"
    assert guest.http("POST", "http://localhost:8123/v1/completions", {})[1]["model"] == "tiny"


def test_a_job_runs_and_can_use_compose(guest):
    job = guest.start().submit("docker compose version && eat 8 0")

    assert guest.outcome_of(job) == "succeeded"
    assert guest.output_of(job).endswith("holding\n")
