"""Commands that take several ids or a name, and finding last night's failures."""

import json
import re
import time
from datetime import datetime

import pytest

from hostd.cli.since import parse_since
from tests.support.box import python, until_exists


def outcomes(box):
    return [job["outcome"] or job["state"] for job in reversed(box.jobs())]


@pytest.mark.long
def test_a_name_that_several_jobs_have_is_never_guessed_by_a_command_that_changes_jobs(box):
    box.start()
    box.submit(until_exists("go"), name="train")
    assert box.cli("submit", "--memory", "16MiB", "--name", "train", "--after", "train", "true").stdout == "2\n"
    assert box.client.job("2")["after"] == ["1"]
    box.submit(until_exists("go"), name="a b&c=d")

    refused = box.cli("cancel", "3", "train")
    assert refused.returncode == 1
    assert refused.stderr == "hostd: 2 jobs are named 'train'; give the ids that you mean: 1 2\n"
    assert "there is no job '99'" in box.cli("cancel", "3", "99").stderr
    assert "there is no job 'trai" in box.cli("cancel", "3", "trai\udcff").stderr
    assert outcomes(box) == ["running", "queued", "running"]
    assert re.findall(r"^job (\d)", box.cli("why", "train").stdout, re.MULTILINE) == ["1", "2"]

    assert box.cli("cancel", "1", "2", "a b&c=d", "1").returncode == 0
    assert outcomes(box) == ["cancelled"] * 3
    assert "2 jobs are named 'train'" in box.cli("retry", "train").stderr
    assert json.loads(box.cli("show", "train", "--json").stdout)["id"] == "2"
    assert box.cli("retry", "a b&c=d").stdout == "3\n"


@pytest.mark.long
def test_a_failure_is_found_explained_and_retried(box):
    box.start().client.wait(box.submit(["echo", "early"], name="nightly"))
    evening = time.time()
    script = r"""
import os
print(*range(100), sep="\n")
print("10%\r100%\n\x1b[31mno such file\x1b[0m\x07")
raise SystemExit(0 if os.path.exists("fixed") else 3)"""
    failed = box.submit(python(script), name="nightly")
    box.submit(["true"], after=[failed])
    box.submit(until_exists("go"))
    assert box.cli("wait", "1", "2", "3").returncode == 3

    def listed(*filters):
        return [job["id"] for job in json.loads(box.cli("jobs", "--json", *filters).stdout)["jobs"]]

    assert listed("--since", datetime.fromtimestamp(evening).isoformat()) == ["4", "3", "2"]
    assert listed("--since", "1h", "--outcome", "failed", "--outcome", "succeeded") == ["2", "1"]
    assert box.cli("jobs", "--outcome", "lost").stdout == "No jobs match.\n"
    assert len(box.request("GET", "/v1/jobs?outcome=failed&outcome=skipped").body["jobs"]) == 2
    assert box.request("GET", "/v1/jobs?outcome=failed,broken").status == 422
    assert box.request("GET", "/v1/jobs?since=nan").status == 422
    ended = time.strftime("%H:%M", time.localtime(box.client.job("2")["finished_at"]))
    assert ended in box.cli("jobs", "--outcome", "failed").stdout

    tail = [*map(str, range(92, 100)), "100%", r"no such file\x07"]
    explained = box.cli("why", "nightly").stdout.splitlines()
    assert explained == ["job 2 failed with exit code 3", "Its log ends:", *(f"  {line}" for line in tail)]
    assert box.cli("why", "1").stdout == "job 1 succeeded\n"
    assert box.cli("logs", "1", "2").stdout.startswith("early\n0\n")

    (box.folder / "fixed").touch()
    assert box.cli("retry", "3", "nightly").stdout == "2\n3\n"
    assert box.cli("wait", "2", "3").returncode == 0


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("22:00", datetime(2027, 1, 30, 22)),
        ("6:30", datetime(2027, 1, 31, 6, 30)),
        ("90m", datetime(2027, 1, 31, 6, 30)),
        ("2027-01-02", datetime(2027, 1, 2)),
    ],
)
def test_since_looks_back(typed, meant):
    assert parse_since(typed, now=datetime(2027, 1, 31, 8)) == meant.timestamp()


def test_since_names_its_forms_when_mistyped():
    with pytest.raises(ValueError, match="'25:00' is not a time; write a time such as 22:00"):
        parse_since("25:00")
