"""SIGKILLs and interruptions at random moments lose no acknowledged job, run none twice, and leak no lease.

For a long storm, set STORM_KILLS=200, and STORM_SEED for other moments.
"""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from hostd.client.messages import EXIT_NOT_RUN
from tests.support.box import HOSTD, until
from tests.support.storm import Callers

pytestmark = pytest.mark.long

KILLS = int(os.environ.get("STORM_KILLS", "4"))
SEED = int(os.environ.get("STORM_SEED", "0"))


def kill_again_and_again(box, random):
    start_s = None
    for _ in range(KILLS):
        if start_s and random.random() < 0.2:  # late in a start, when it takes over what the last daemon left
            with (box.folder / "daemon.log").open("ab") as log:
                box.daemon = box.spawn([HOSTD, "serve", "--config", "config.yaml"], stderr=log)
            time.sleep(start_s * random.uniform(0.6, 1))
        else:
            began = time.monotonic()
            box.restart()
            start_s = time.monotonic() - began
            time.sleep(random.uniform(0, 1.2))
        assert box.daemon.poll() is None, box.daemon_log()
        box.kill_daemon()


def all_jobs(box):
    pages = [box.client.jobs(limit=1000)]
    while before := pages[-1]["next_before"]:
        pages.append(box.client.jobs(limit=1000, before=before))
    return {job["id"]: job for page in pages for job in page["jobs"]}


def runs_by_name(box, jobs):
    runs = Counter((box.folder / "runs").read_text().split())
    encodes = box.folder / "encodes"
    on_cpu = [line for line in encodes.read_text().splitlines() if "libx264" in line] if encodes.exists() else []
    renders = [job["name"] for job in jobs.values() if job["kind"] == "render"]
    return runs + Counter(name for name in renders for line in on_cpu if name in line)


def check_ending(job, runs, jobs, callers):
    ending, own_code = (job["outcome"], job["exit_code"], runs), int(job["name"][-1])
    caller_code = callers.exit_codes.get(job["name"], own_code)
    if caller_code == EXIT_NOT_RUN:  # `hostd run` never had its reply, and said so
        assert runs == 0, job
        assert job["outcome"] in ("cancelled", "lost"), job
    elif job["outcome"] == "cancelled":
        assert job["id"] in callers.cancelled, job
    elif any(jobs[parent]["outcome"] != "succeeded" for parent in job["after"]):
        assert ending == ("skipped", None, 0), job
    else:
        assert ending == ("failed" if own_code else "succeeded", own_code, 1), job
        assert caller_code == own_code, job
        assert all(jobs[parent]["finished_at"] <= job["started_at"] for parent in job["after"]), job


def check_interruptions(box, jobs, callers):
    assert not (box.folder / "overlaps").exists()
    attempts = [line.split() for line in (box.folder / "attempts").read_text().splitlines()]
    for job_id, count in callers.interrupted.items():
        job = jobs[job_id]
        resuming = [flag for name, flag in attempts if name == job["name"]]  # one may be stopped before its first line
        assert (resuming[-1], "0" in resuming[1:]) == ("1", False), job
        assert max(count, len(resuming) - 1) <= job["interruptions"], job


@pytest.mark.timeout(300 + 10 * KILLS)
def test_a_storm_of_sigkills_loses_nothing_repeats_nothing_and_leaks_nothing(box):
    random, callers = Random(SEED), Callers(box)
    box.start(slots={"gpu": 1}).kill_daemon()
    with ThreadPoolExecutor(len(callers.habits)) as threads:
        busy = [threads.submit(callers.keep_up, habit, Random(random.random())) for habit in callers.habits]
        try:
            kill_again_and_again(box, random)
        finally:
            callers.calm_down()
            box.restart()
    for caller in busy:
        caller.result()
    if not callers.interrupted:  # a short storm may have cut off every such submit
        callers.interrupt(random)

    until(lambda: all(job["state"] == "finished" for job in box.jobs()))
    until(lambda: not box.leases())
    jobs = all_jobs(box)
    runs, ids = runs_by_name(box, jobs), {job["name"]: job_id for job_id, job in jobs.items()}
    assert callers.acknowledged.items() <= ids.items()
    assert {name for name, code in callers.exit_codes.items() if code != EXIT_NOT_RUN} | runs.keys() <= ids.keys()
    assert (len(ids), max(runs.values())) == (len(jobs), 1)
    assert sum(name.startswith("batch") for name in ids) % 3 == 0  # all of a batch, or none
    for job in jobs.values():
        check_ending(job, runs[job["name"]], jobs, callers)
    check_interruptions(box, jobs, callers)
    endings = Counter(f"{job['name'].rstrip('-0123456789')} {job['outcome']}" for job in jobs.values())
    counts = f"{KILLS} kills, {callers.interrupted.total()} interruptions, {len(callers.leases_kept)} leases"
    print(f"{counts}, {len(jobs)} jobs: {dict(sorted(endings.items()))}")
