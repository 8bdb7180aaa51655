"""Changing a queued job, starting one at a time of day, and timeouts."""

import os
import time

import pytest

from hostd import ConflictError, NeverFitsError
from hostd.core.units import MIB
from tests.support.box import HOSTD, python, until, until_exists
from tests.support.trainer import trainer


def test_a_queued_job_is_changed_by_name_and_a_token_may_change_only_its_priority(box):
    box.start(slots={"gpu": 1}).submit(until_exists("go"), gpu=True)
    first, second = (box.submit(["sh", "-c", f"echo {name} >> order"], gpu=True, name=name) for name in "ab")
    box.job_in("running")
    until(lambda: box.client.job(first)["start_is_guess"])
    changed = box.cli("change", "1", "b", "--priority", "9", "--memory", "32MiB", "--deadline", "3h")
    assert (changed.returncode, "job 1 is running" in changed.stderr) == (1, True)

    with pytest.raises(NeverFitsError):
        box.client.change(second, priority=1, memory="900TiB")
    token = box.client.create_token("phone")["token"]
    for body, status in (({"priority": 8}, 200), ({"priority": 1, "at": "1h"}, 403), ({}, 422)):
        assert box.request("PATCH", f"/v1/jobs/{second}", body, over_tcp=True, token=token).status == status
    job = box.client.job(second)
    assert (job["priority"], job["memory_bytes"]) == (8, 32 * MIB)
    assert job["deadline_at"] == pytest.approx(time.time() + 3 * 3600, abs=120)
    assert box.client.change(second, deadline="none")["deadline_at"] is None

    (box.folder / "go").touch()
    box.client.wait(first)
    assert (box.folder / "order").read_text().split() == ["b", "a"]
    with pytest.raises(ConflictError, match="has finished"):
        box.client.change(first, priority=1)


def test_a_job_starts_no_sooner_than_it_was_asked_to_and_fails_at_its_timeout(box):
    box.start().submit(["sleep", "600"], at="1s", timeout="1s")
    follower = box.submit(["true"], after=["1"])
    job = box.client.wait("1")
    assert (job["outcome"], job["detail"]) == ("failed", "it reached its timeout of 1s")
    assert job["earliest_at"] <= job["started_at"] <= job["finished_at"] - 1
    assert box.outcome_of(follower) == "skipped"

    job = box.client.wait(box.submit(trainer(exit_code=0), timeout="1s", preemptible=True))
    assert (job["outcome"], job["interruptions"]) == ("failed", 0)


def test_run_fails_at_its_timeout_even_if_its_command_then_exits_with_0(box):
    ran = box.start().cli("run", "--memory", "16MiB", "--timeout", "2s", "--", *trainer(exit_code=0))
    assert (ran.returncode != 0, box.outcome_of("1")) == (True, "failed")


def test_a_start_that_is_over_a_day_away_is_told_with_its_date(box):
    job = box.start().client.job(box.submit(["true"], at="2090-01-31 07:00"))
    assert job["reason"]["message"].endswith(" on Tue 31 Jan")


def test_run_says_that_its_command_ran_out_of_time_and_passed_its_claim(box):
    terminal, its_end = os.openpty()
    hog = python("import time; held = b'x' * (100 << 20); time.sleep(600)")
    run = box.start().spawn([HOSTD, "run", "--memory", "16MiB", "--timeout", "3s", "--", *hog], stderr=its_end)
    assert until(run.poll) == -15
    said = os.read(terminal, 4096).decode()
    os.close(terminal)
    os.close(its_end)
    assert "job 1 reached its timeout of 3s" in said
    assert "job 1: it overran its claim by" in said


def test_batches_and_presets_take_the_same_terms(box):
    terms = {"preemptible": True, "grace": "2m", "timeout": "1h", "at": "3h", "memory": "16MiB"}
    box.start(presets={"night": {"kind": "command", "command": ["true"], **terms}}).client.run_preset("night")
    (box.folder / "batch.yaml").write_text(
        "shared: {preemptible: true, grace: 2m, timeout: 1h, at: 3h}\nunits:\n  - command: [python, part.py]\n"
    )
    assert box.cli("batch", "batch.yaml").returncode == 0
    found = [(job["name"], job["preemptible"], job["grace_s"], job["timeout_s"], job["state"]) for job in box.jobs()]
    assert found == [("part.py", True, 120, 3600, "queued"), ("night", True, 120, 3600, "queued")]


def test_a_change_is_answered_with_its_effect_though_its_round_is_slow(box, nvml):
    job_id = box.start().submit(["sleep", "600"], at="1h")
    until(lambda: box.client.job(job_id)["reason"])
    nvml.hang()  # which the next round waits for
    assert "has started" in box.cli("change", job_id, "--at", "now").stderr
