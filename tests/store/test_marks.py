from contextlib import closing

import pytest

from hostd.core.claims import Claim, Rank
from hostd.core.encodes import Attempt, Cause
from hostd.core.jobs import Job, Outcome, State, Work
from hostd.store.database import Store
from hostd.store.marks import job_marks


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "db")) as store:
        yield store


def add_job(store, name, started_at, finished_at, outcome=Outcome.SUCCEEDED, **fields):
    fields |= {"state": State.FINISHED, "outcome": outcome, "started_at": started_at, "finished_at": finished_at}
    work = Work(["true"], Claim(), "", "/")
    store.add_job(lambda job_id: Job(job_id, "command", name, Rank(5, started_at or 0), work, **fields))


def test_a_minutes_jobs_share_a_mark_and_no_success_hides_a_failure(store):
    add_job(store, "yesterday", 0, 50, Outcome.FAILED)
    add_job(store, "long \udcff", 60, 900)
    add_job(store, "short", 61, 62)
    add_job(store, "broken", 63, 64, Outcome.FAILED)
    add_job(store, "runaway", 120, 130, Outcome.STOPPED)
    add_job(store, "never ran", None, 200, Outcome.FAILED)
    add_job(store, "withdrawn", None, 300, Outcome.CANCELLED)
    marks = [[each[key] for key in ("name", "since", "until", "failed", "count")] for each in job_marks(store, 55, 999)]
    assert marks == [
        ["long \udcff", 60, 900, False, 2],
        ["broken", 63, 64, True, 1],
        ["runaway", 120, 130, True, 1],
        ["never ran", 200, 200, True, 1],
    ]


@pytest.mark.parametrize("cause", [None, Cause.NO_DRIVER, Cause.OTHER])
@pytest.mark.parametrize("is_test", [False, True])
@pytest.mark.parametrize("last_encoder", ["libx264", "h264_nvenc"])
def test_a_fallback_is_an_encode_that_blamed_the_gpu_and_left_it(store, cause, is_test, last_encoder):
    first = Attempt("h264_nvenc", [], cause=cause, is_test=is_test)
    add_job(store, "encode", 1, 2, attempts=[first, Attempt(last_encoder, [])])
    [mark] = job_marks(store, 0, 9)
    assert mark["fell_back"] == (first.blames_gpu and last_encoder == "libx264")
