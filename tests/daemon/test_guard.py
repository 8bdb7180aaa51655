"""Real memory, with `floor` and `critical` raised so that the machine is never short."""

import tempfile
from pathlib import Path

import pytest

from hostd.core.units import GIB, MIB
from tests.support.box import until
from tests.support.runaway import growing, run_away, start_neighbour, start_with_room
from tests.support.stand_ins import StandIn

pytestmark = [pytest.mark.long, pytest.mark.alone]


def test_a_runaway_is_stopped_above_critical_beside_a_start_and_can_be_retried_with_what_it_needed(box):
    starting = StandIn.vllm(box)
    starting.set("hold start")
    box.spawn(starting.command, env=box.env | starting.env)
    critical_bytes = start_with_room(box, services={"chat": starting.watched | {"memory": "1MiB", "start_peak": "0"}})
    box.service_in("chat", "starting")
    runaway, neighbour, least_bytes = run_away(box)
    assert (runaway["outcome"], neighbour["outcome"]) == ("stopped", "succeeded")
    assert least_bytes > critical_bytes
    assert "on a claim of 256 MiB" in runaway["detail"]

    box.kill_daemon()
    box.start()  # with the usual floor, under which what it needed can be granted
    steps = [each["step"] for each in box.client.guard()["actions"]]
    assert steps in (["hold", "evict", "stop"], ["hold", "stop"])  # a fall that is seen late leaves no time to evict
    assert f"stopped job {runaway['id']}" in box.cli("guard").stdout
    box.client.pause()
    assert box.client.retry(runaway["id"])["memory_bytes"] > runaway["peak_bytes"] > GIB // 2


def test_a_dry_run_only_records(box):
    start_with_room(box, to_floor_gib=0.7, to_critical_gib=1.5, guard="dry_run")
    job = box.submit(growing(1.5), memory="16MiB")
    until(lambda: b"".join(box.client.log(job)))
    [stop] = [each for each in box.client.guard()["actions"] if each["step"] == "stop"]
    assert (stop["dry_run"], stop["job_id"], "would have stopped" in stop["message"]) == (True, job, True)
    assert box.client.job(job)["state"] == "running"


def test_a_strangers_fall_stops_admissions_and_releases_an_idle_service_but_stops_nothing_else(box):
    chat = StandIn.vllm(box)
    lend = {"by": "stop", "after_idle": "0s", "linger": "1h"}
    settings = {"autostart": True, "lend": lend, "memory": "1MiB", "start_peak": "0"}
    start_with_room(box, to_floor_gib=0.7, to_critical_gib=3, services={"chat": chat.managed | settings})
    box.service_in("chat", "ready", changing=False)
    neighbour = start_neighbour(box)
    stranger = box.spawn(growing(2))  # so near to critical that a slow fall is reason enough too
    box.service_in("chat", "asleep", lent=True)
    assert box.request("POST", "/v1/leases", {"name": "x", "memory": 0}).body["reason"]["code"] == "memory_falling"
    assert (stranger.poll(), box.client.job(neighbour)["state"]) == (None, "running")


def test_files_that_a_job_has_written_in_memory_count_as_its_own_for_as_long_as_they_last(box):
    def used_mib():
        return box.leases()[0]["used_bytes"] // MIB

    box.start()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        strangers, own = Path(folder, "stranger's"), Path(folder, "own")
        script = """exec 3>"$0" 4<"$1"; head -c 36M /dev/zero >&3; until [ -e close ]; do sleep 0.02; done
                    exec 3>&-; touch closed; sleep 600"""
        strangers.touch()
        box.job_in("running", box.submit(["sh", "-c", script, str(own), str(strangers)], memory="256MiB"))
        strangers.write_bytes(bytes(16 * MIB))
        until(lambda: used_mib() >= 36)
        (box.folder / "close").touch()
        until((box.folder / "closed").exists)
        assert box.outcome_of(box.submit(["true"])) == "succeeded"  # so there has been a reading since
        assert 36 <= used_mib() < 48
        own.unlink()
        until(lambda: used_mib() < 16)
