from pathlib import Path

import pytest

from hostd.core.units import GIB, MIB
from hostd.machine.containers.calls import engine_call
from tests.support.box import python, until, until_exists


def test_work_with_no_size_claims_the_default_and_then_its_earlier_peak(box):
    box.start()
    for _ in range(2):
        box.client.wait(box.submit(python("data = b'x' * (200 << 20)"), memory=None))
    second, first = box.jobs()
    assert (first["memory_bytes"], first["claim_basis"]) == (GIB, "the default for a first run")
    assert 200 * MIB < first["peak_bytes"] < 230 * MIB
    assert second["memory_bytes"] == first["peak_bytes"] + 64 * MIB


@pytest.mark.parametrize(
    "work", ["--gpu -- true", "--container c -- true", "-- docker run image", "-- docker compose up"]
)
def test_gpu_or_container_work_must_give_a_size_the_first_time(box, docker, work):
    refused = box.start().cli("submit", *work.split())
    assert (refused.returncode, "give --memory SIZE or --model PATH" in refused.stderr) == (1, True)


def test_gpu_work_learns_its_cuda_memory(box, nvml):
    command = until_exists("go")
    command[2] = f"echo $$ > pid; {command[2]}"
    box.start().submit(command, gpu=True)
    pid = int(until(lambda: (box.folder / "pid").exists() and (box.folder / "pid").read_text()))
    nvml.set_processes({pid: 2 * GIB})
    until(lambda: (box.client.job("1")["peak_bytes"] or 0) > 2 * GIB)
    (box.folder / "go").touch()
    box.client.wait("1")
    again = box.client.job(box.submit(command, gpu=True, memory=None))
    assert again["memory_bytes"] == pytest.approx(2.5 * GIB, rel=0.01)


@pytest.mark.parametrize(
    ("command", "is_detached"),
    [
        ("docker run --rm -it image", False),
        ("/usr/bin/docker --context box container run -dit -p80:80 image", True),
        ("sudo -E docker run -e A=b --name=x -v /a:/b --detach image", True),
        ("docker run --detach=false -w /dir image ls -d", False),
        ("docker run -ed image", False),
        ("podman run --replace -d image", True),
        ("docker exec -dit -u 0 box train", True),
        ("docker exec box ls -d", False),
        ("docker compose -f a.yaml --dry-run up -t 5 web -d", True),
        ("docker-compose -p x up --wait", True),
        ("docker compose run --rm -T web ls -d", False),
        ("docker compose exec -d web ls", True),
        ("docker compose up -y --attach-dependencies -d", True),
        ("sudo -u docker docker run -d -- image", True),
    ],
)
def test_a_call_to_an_engine_is_recognised(command, is_detached):
    assert engine_call(command.split()).is_detached == is_detached


@pytest.mark.parametrize(
    "command", ["docker ps", "docker logs run", "echo docker run x", "timeout 9 ssh box docker run x"]
)
def test_other_commands_start_no_container(command):
    assert engine_call(command.split()) is None


def test_tracking_is_added_only_where_it_is_safe():
    def tracked(command):
        return " ".join(engine_call(command.split()).with_tracking(Path("/id"), "M=1", {"CARD": "1"}))

    assert (
        tracked("docker run --gpus all i") == "docker run --cidfile /id --oom-score-adj 500 --env CARD=1 --gpus all i"
    )
    assert tracked(own := "docker run --gpus device=1 --cidfile mine --oom-score-adj=0 i") == own
    assert tracked("docker exec -i c train") == "docker exec --env M=1 -i c train"
    assert tracked("docker compose -f f run web") == "docker compose -f f run --label M=1 web"
