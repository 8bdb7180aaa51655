import json
import subprocess
import sys

import pytest
from rich.console import Console

from hostd.cli import drawing
from hostd.cli.drawing import bar_cells
from tests.support.box import free_port, until_exists


def test_a_submitted_job_from_start_to_end(box):
    box.start(slots={"gpu": 1}).submit(until_exists("go"), gpu=True, name="[bold]first")
    script = 'pwd; echo "$GREETING" >&2; exit 3'
    submitted = box.cli("submit", "--gpu", "--memory", "8MiB", "sh", "-c", script, env=box.env | {"GREETING": "hi"})
    assert submitted.stdout == "2\n"
    reason, outlook = box.cli("why", "2").stdout.splitlines()
    assert reason == "job 2 is queued: needs 1 of the gpu slots, and 0 of 1 are free"
    assert outlook.startswith("It should start about ")
    assert json.loads(box.cli("why", "2", "--json").stdout)["reason"]["code"] == "needs_slot"
    _, second, first = box.cli("jobs").stdout.splitlines()
    assert (second.split()[:3], first.split()[:3]) == (["2", "sh", "queued"], ["1", "[bold]first", "running"])
    (box.folder / "go").touch()
    assert box.cli("logs", "-f", "2").stdout == f"{box.folder}\nhi\n"
    assert box.cli("wait", "2").returncode == 3
    assert "failed with exit code 3" in box.cli("show", "2").stdout


def test_status_draws_every_part_of_the_pool(box):
    box.start().client.acquire("flux", memory="1GiB")
    drawn = box.cli("status").stdout
    assert len(drawn.splitlines()[1]) == 76
    assert all(part in drawn for part in ("services", "jobs", "promises      1.0 GiB", "others", "floor", "grantable"))
    assert json.loads(box.cli("status", "--json").stdout)["leases"][0]["name"] == "flux"


def test_an_overdrawn_bar_shows_how_much_of_the_floor_is_left():
    parts = {"services": 95, "floor": 10, "grantable": 0}
    assert bar_cells(parts, total_bytes=100, width=20) == {"services": 19, "floor": 1, "grantable": 0}


@pytest.mark.parametrize(
    ("width", "lines"),
    [
        (80, ["ID  NAME          NOTE", "1   a-long-name   it needs more memory", "2   another-name"]),
        (30, ["ID  NAME", "1   a-long-name", "    it needs more memory", "2   another-name"]),
        (
            12,
            [
                "ID  NAME",
                "1   a-long-n",
                "    ame",
                "    it needs",
                "    more",
                "    memory",
                "2   another-",
                "    name",
            ],
        ),
    ],
)
def test_a_note_goes_under_its_row_when_there_is_no_room_beside_it(monkeypatch, capsys, width, lines):
    monkeypatch.setattr(drawing, "_console", Console(width=width, color_system=None))
    drawing.print_table(
        ("ID", "NAME", "NOTE"), [("1", "a-long-name", "it needs more memory"), ("2", "another-name", "")]
    )
    assert capsys.readouterr().out.splitlines() == lines


def test_a_note_follows_the_whole_of_a_row_whose_first_cell_is_folded(monkeypatch, capsys):
    monkeypatch.setattr(drawing, "_console", Console(width=13, color_system=None))
    drawing.print_table(("NAME", "JOB", "NOTE"), [("nightly-backup", "1", "missed"), ("weekly", "2", "late")])
    lines = ["NAME      JOB", "nightly-  1", "backup", "    missed", "weekly    2", "    late"]
    assert capsys.readouterr().out.splitlines() == lines


def test_mistakes_name_the_cause_and_the_fix(box):
    (box.folder / "bad.yaml").write_text("memory:\n  floor: 8\n")
    for arguments, exit_code, message in [
        ("status", 1, "start one with 'hostd serve'"),
        ("run -- true", 125, "start one with 'hostd serve'"),
        ("run --memory 24 -- true", 2, "such as '24GiB'"),
        ("token", 1, "'hostd serve' creates it"),
        ("serve --config bad.yaml", 1, "bad.yaml:2: memory.floor"),
        ("serve --config missing.yaml", 1, "missing.yaml: No such file"),
    ]:
        ran = box.cli(*arguments.split())
        assert (ran.returncode, message in ran.stderr, "Traceback" in ran.stderr) == (exit_code, True, False), ran


def test_a_port_in_use_is_named(box):
    box.start(listen=f"127.0.0.1:{free_port()}")
    second = box.cli("serve", "--config", "config.yaml", env=box.env | {"HOSTD_STATE_DIR": str(box.folder / "other")})
    assert "Address already in use; set 'listen'" in second.stderr
    assert "Traceback" not in second.stderr


def test_the_command_line_does_not_import_the_daemons_stack():
    code = "import sys, hostd.cli.main; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not imported & {"aiohttp", "asyncio", "pydantic", "rich", "yaml", "psutil"}
