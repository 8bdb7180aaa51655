"""One bad file, name or clock spoils only itself."""

import asyncio
import json
import time
from contextlib import closing

import pytest

from hostd._paths import StateDir
from hostd.config.limits import LimitsConfig
from hostd.daemon.events import Events
from hostd.daemon.jobs.housekeeping import Housekeeping
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.leases.table import LeaseTable
from hostd.store.database import Store
from tests.support.box import is_running, until, until_exists

WRONG_SHAPES = [{}, None, [], {"exit_code": "0"}, {"exit_code": 0, "attempts": [3]}, {"exit_code": 0, "ended_at": "x"}]


def test_files_of_the_wrong_shape_spoil_only_their_own_jobs(box):
    box.start()
    jobs = [box.submit(until_exists("go")) for _ in WRONG_SHAPES]
    until(lambda: len(box.leases()) == len(jobs))
    wrappers = [each["pid"] for each in box.leases()]
    box.kill_daemon()
    (box.folder / "go").touch()
    until(lambda: not any(map(is_running, wrappers)))
    (box.state / "spool").mkdir()
    for job, shape in zip(jobs, WRONG_SHAPES, strict=True):
        next(box.state.glob(f"jobs/{job}/result-*.json")).write_text(json.dumps(shape))
        (box.state / f"spool/{job}.json").write_text(json.dumps({"launch": {"command": ["ffmpeg"]}, "result": shape}))
    (box.state / "token").write_bytes(b"\xff\xfe")

    box.restart()
    assert [box.outcome_of(each) for each in jobs] == ["lost"] * len(jobs)
    assert box.outcome_of(box.submit(["true"])) == "succeeded"
    assert len(list(box.state.glob("spool/*.unreadable"))) == len(jobs)
    assert (
        box.request("GET", "/v1/status", over_tcp=True, token=(box.state / "token").read_text().strip()).status == 200
    )


def test_escapes_do_not_reach_the_log(box):
    box.start(services={"a": {"command": ["sh", "-c", r"printf '\033[2J'; false", "{{port}}"], "memory": "1MiB"}})
    box.cli("service", "start", "a")
    assert (r"\x1b[2J" in box.daemon_log(), "\x1b" in box.daemon_log()) == (True, False)


@pytest.mark.parametrize(("history_s", "kept"), [(90 * 86400, 1), (60, 0)])
def test_a_clock_that_is_a_year_ahead_ages_history_by_only_an_hour(box, monkeypatch, history_s, kept):
    box.start().client.wait(box.submit(["true"]))
    box.kill_daemon()
    state, events, next_year = StateDir(box.state), Events(), time.time() + 365 * 86400
    monkeypatch.setattr(time, "time", lambda: next_year)
    with closing(Store(state.database)) as store:
        jobs = JobTable(state, store, LeaseTable(store, events, time), events, time)
        asyncio.run(Housekeeping(LimitsConfig(history=history_s), state, store, jobs)._prune())
        assert len(store.newest_jobs(9)) == kept
