"""Preemptible jobs, as real processes that their owner interrupts."""

import os

import pytest

from hostd import ConflictError, InvalidRequestError
from tests.support.box import is_running, until
from tests.support.trainer import steps, trainer, until_noted

RESUMED = ["start afresh", "saving", "saved", "start 1"]


def finish(box, job_id="1"):
    until_noted(box, "ready", 2)
    (box.folder / "done").touch()
    assert box.outcome_of(job_id) == "succeeded"
    return box.client.job(job_id)


def test_an_interrupted_job_resumes_under_its_own_id_and_its_dependant_waits(box):
    box.start().submit(trainer(exit_code=0), preemptible=True, env=box.env | {"HOSTD_RESUMING": "inherited"})
    follower = box.submit(["true"], after=["1"])
    until_noted(box, "ready")
    told = box.cli("interrupt", "--for", "1h", "1")
    assert told.stderr == "hostd: job 1 was interrupted, and is queued again\n"
    codes = [box.client.job(each)["reason"]["code"] for each in ("1", follower)]
    assert (codes, box.leases()) == (["waits_for_time", "waits_for_jobs"], [])

    box.client.change("1", at="now")
    [attempt] = finish(box)["earlier_attempts"]
    assert (attempt["outcome"], attempt["exit_code"], attempt["detail"]) == (
        "interrupted",
        0,
        "interrupted by its owner",
    )
    assert (steps(box), box.outcome_of(follower)) == (RESUMED, "succeeded")


@pytest.mark.long
def test_the_grace_outlasts_the_shell_around_a_job_and_the_daemon(box):
    in_a_shell = ["sh", "-c", 'echo $$ > shell; "$@"; echo never', "sh", *trainer(3, saves_once="may-save")]
    box.start(stop_timeout="0s").submit(in_a_shell, preemptible=True)
    until_noted(box, "ready")
    box.client.interrupt("1")
    until(lambda: not is_running(int((box.folder / "shell").read_text())))
    box.kill_daemon()
    job = box.restart().client.job("1")
    assert (job["state"], job["detail"]) == ("running", "interrupted by its owner; it is saving its work")
    (box.folder / "may-save").touch()
    finish(box)
    assert steps(box) == RESUMED


def test_a_job_that_outlasts_its_grace_is_killed_and_a_cancel_meanwhile_is_final(box):
    box.start().submit(trainer(saves_once="never"), preemptible=True, grace="0.5s")
    until_noted(box, "ready")
    box.client.interrupt("1")
    until_noted(box, "ready", 2)
    assert box.client.job("1")["earlier_attempts"][0]["exit_code"] == 137
    box.client.interrupt("1")
    box.client.cancel("1")
    assert box.outcome_of("1") == "cancelled"


@pytest.mark.long
def test_after_a_reboot_a_preemptible_job_resumes(box):
    box.start().submit(trainer(), preemptible=True)
    follower = box.submit(["true"], after=["1"])
    until_noted(box, "ready")
    [lease] = box.leases()
    box.kill_daemon()
    os.kill(lease["pid"], 9)
    box.pretend_to_reboot()
    box.restart()
    assert "restarted" in finish(box)["earlier_attempts"][0]["detail"]
    assert (steps(box), box.outcome_of(follower)) == (["start afresh", "start 1"], "succeeded")


@pytest.mark.long
@pytest.mark.parametrize("options", [["--rm"], ["-d", "--name", "train"]], ids=" ".join)
def test_a_container_saves_and_resumes_under_its_own_name(box, docker, options):
    box.start(stop_timeout="0s").submit(["docker", "run", *options, "image", *trainer(3)], preemptible=True)
    until_noted(box, "ready")
    until(lambda: box.leases()[0]["container"])
    box.client.interrupt("1")
    finish(box)
    assert steps(box) == RESUMED
    assert docker.containers[1].name == ("train" if "--name" in options else None)


def test_an_id_file_that_docker_left_empty_does_not_keep_a_job_from_resuming(box):
    script = 'for word; do case $word in */container-id) file=${word#--cidfile=};; esac; done\n[ "$file" ] || exit 0'
    pulling = '[ -e "$file" ] && exit 125\n[ -e pulled ] && exit 0\ntouch "$file" pulled\nexec sleep 600'
    box.install("docker", f"#!/bin/sh\n{script}\n{pulling}\n")
    box.start().submit(["docker", "run", "image"], preemptible=True)
    until((box.folder / "pulled").exists)
    box.client.interrupt("1")
    assert box.outcome_of("1") == "succeeded"


@pytest.mark.long
def test_an_interrupted_render_starts_again_and_leaves_no_part_behind(box):
    real = box.env["PATH"].partition(":")[2]
    script = f'echo run >> {box.folder}/runs; [ -e {box.folder}/go ] || exec sleep 600; PATH={real} exec ffmpeg "$@"'
    box.install("ffmpeg", f"#!/bin/sh\n{script}\n")
    spec = {"output": "out/red.mp4", "size": "160x90", "scenes": [{"color": "red", "duration": 0.2}]}
    (box.folder / "out").mkdir()
    box.start().client.render(spec, cwd=box.folder, encoder="cpu", preemptible=True)
    until((box.folder / "runs").exists)
    (box.folder / "go").touch()
    box.client.interrupt("1")
    job = box.client.wait("1")
    assert (job["outcome"], job["interruptions"], job["detail"]) == ("succeeded", 1, None)
    assert sorted(each.name for each in (box.folder / "out").iterdir()) == ["red.mp4", "red.mp4.job.json"]


def test_what_cannot_be_interrupted_says_why(box):
    box.job_in("running", box.start().submit(trainer()))
    box.submit(["true"], at="1h", preemptible=True)
    for job_id, why in (("1", "not submitted as preemptible"), ("2", "is queued")):
        with pytest.raises(ConflictError, match=why):
            box.client.interrupt(job_id)
    with pytest.raises(InvalidRequestError, match="grace"):
        box.submit(["true"], preemptible=True, grace="2h")
    stream = box.request("POST", "/v1/jobs", {"kind": "stream", "arguments": ["-i", "x"], "preemptible": True})
    assert "cannot be preemptible" in stream.body["detail"]
    assert "use 'hostd submit'" in box.cli("run", "--preemptible", "--", "true").stderr
