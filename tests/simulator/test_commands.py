import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from hostd.cli.planning import simulate
from hostd.cli.timeline import print_plan
from hostd.errors import InvalidRequestError

SCENARIO = Path(__file__).parent.parent / "data/scenarios/big-model-2.json"
JOB = {"id": "a", "memory_gib": 1, "duration_s": 60}


def test_the_same_scenario_gives_the_same_schedule_in_every_process():
    command = [sys.executable, "-m", "hostd", "simulate", SCENARIO, "--json"]
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second
    assert json.loads(first).keys() == {"starts", "sleeps", "interrupted"}


def test_the_planner_is_shown_beside_fifo():
    lines = CliRunner().invoke(simulate, [str(SCENARIO)], catch_exceptions=False).output.splitlines()
    assert lines[3].split()[:2] == ["FIFO", "897.1"]
    assert [line.split("  ")[0] for line in lines[4:6]] == ["planner, not lending", "planner"]


def test_interruptions_are_named(tmp_path):
    urgent = JOB | {
        "id": "b",
        "arrival_s": 600,
        "deadline_s": 900,
        "duration_s": 200,
        "estimate_s": 200,
        "priority": 10,
    }
    path = tmp_path / "day.json"
    path.write_text(
        json.dumps({"memory_gib": 1, "jobs": [JOB | {"duration_s": 7200, "checkpoint_s": 60, "priority": 1}, urgent]})
    )
    assert "Interruptions: 1, of a." in CliRunner().invoke(simulate, [str(path)], catch_exceptions=False).output


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([JOB, JOB], "has two jobs called 'a'"),
        ([JOB | {"after": ["b"]}], "has no job 'b', which 'a' comes after"),
        ([JOB | {"after": ["b"]}, JOB | {"id": "b", "after": ["a"]}], "in a circle"),
        ([JOB | {"slots": {"gpu": 1}}], "no such slot"),
        ([JOB | {"memory": 1}], "did you mean 'memory_gib'"),
        ([JOB | {"duration_s": float("nan")}], "jobs.0.duration_s"),
        ([JOB | {"checkpoint_s": 0}], "jobs.0.checkpoint_s"),
        ([JOB] * 2001, "at most 2000"),
    ],
)
def test_a_mistake_in_a_scenario_is_named(tmp_path, jobs, message):
    path = tmp_path / "day.json"
    path.write_text(json.dumps({"memory_gib": 10, "jobs": jobs}))
    with pytest.raises(InvalidRequestError, match=message):
        CliRunner().invoke(simulate, [str(path)], catch_exceptions=False)


def test_the_plan_is_drawn_as_a_timeline_with_its_warnings(capsys):
    def at(minute):
        return None if minute is None else time.mktime((2026, 6, 1, 22, minute, 0, 0, 0, -1))

    def job(job_id, name, state, start, end, due=None):
        times = {"start_at": at(start), "end_at": at(end), "deadline_at": at(due)}
        sizes = {"memory_bytes": 2**35, "gpu_memory_bytes": 0}
        return {"id": job_id, "name": name, "state": state, "will_miss_deadline": due is not None, **times, **sizes}

    jobs = [
        job("4", "huge", "queued", None, None),
        job("3", "\x1b[2Jlate", "queued", 60, 120, due=30),
        job("2", "tune", "running", -30, 60),
        job("1", "live", "running", -90, None),
    ]
    loans = [{"service": "chat", "start_at": at(60), "end_at": at(120)}]
    print_plan({"made_at": at(0), "horizon_s": 86400, "jobs": jobs, "loans": loans}, is_paused=False)
    assert capsys.readouterr().out.splitlines() == [
        "JOB  NAME         CLAIM     START  END    22:00   22:30   23:00   23:30",
        "     chat         lent      23:00  00:00  ················░░░░░░░░░░░░░░░░",
        "1    live         32.0 GiB  20:30  ?      █>······························",
        "2    tune         32.0 GiB  21:30  23:00  ████████████████················",
        "3    \\x1b[2Jlate  32.0 GiB  23:00  00:00  ········|·······▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒",
        "4    huge         32.0 GiB  ?      ?      ································",
        "",
        "█ running   ▒ planned   ░ lent   > goes on   | deadline",
        "warning: job 3 (\\x1b[2Jlate) will miss its deadline of 22:30",
        "job 4 has no start in the next 24 hours; 'hostd why' says what is in the way",
    ]
