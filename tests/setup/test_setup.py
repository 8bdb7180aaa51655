"""`hostd setup`, with the real systemd-analyze and a stand-in for the manager."""

import subprocess

import pytest

from hostd._paths import StateDir
from hostd.config import load_config
from hostd.setup.templates import unit_text
from tests.support.servers import StandInVllm


@pytest.fixture
def calls(box):
    box.env.pop("SUDO_USER", None)
    for name in ("systemctl", "loginctl"):
        box.install(name, f'#!/bin/sh\necho {name} "$@" >> {box.folder}/calls\n')
    return box.folder / "calls"


def verify(unit):
    checked = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_it_installs_a_config_for_this_box_and_a_unit_that_verifies(box, calls):
    server = StandInVllm(box)
    assert box.cli("setup", input="y\n").returncode == 0
    config = load_config(box.folder / "config/hostd/config.yaml")
    assert config.memory.floor
    assert server.url in [service.url for service in config.services.values()]
    verify(box.folder / "config/systemd/user/hostd.service")
    commands = [" ".join(line.split()[:3]) for line in calls.read_text().splitlines()]
    assert commands[:3] == [f"systemctl --user {verb}" for verb in ("daemon-reload", "enable", "restart")]
    assert commands[3].startswith("loginctl enable-linger")
    server.stop()


@pytest.mark.parametrize(("options", "answer"), [([], "n\n"), (["--dry-run"], ""), (["--system", "--dry-run"], "")])
def test_it_shows_its_steps_and_changes_nothing_without_a_yes(box, calls, options, answer):
    shown = box.cli("setup", *options, input=answer).stdout
    assert "KillMode=process" in shown
    assert "enable hostd" in shown
    assert not calls.exists()
    assert not (box.folder / "config").exists()


def test_an_existing_config_is_kept(box, calls):
    (box.folder / "mine.yaml").write_text("listen: off\n")
    assert box.cli("setup", "--yes", "--no-start", "--config", "mine.yaml").returncode == 0
    assert (box.folder / "mine.yaml").read_text() == "listen: off\n"
    assert not calls.exists()


def test_a_system_unit_runs_as_the_owner_and_odd_paths_stay_whole(tmp_path):
    unit = unit_text(tmp_path / 'my "100%" $box.yaml', StateDir(tmp_path / "a b"), run_as="daemon")
    (tmp_path / "hostd.service").write_text(unit)
    verify(tmp_path / "hostd.service")
    assert f'--config "{tmp_path}/my \\"100%%\\" $$box.yaml"\n' in unit
    assert "User=daemon\n" in unit
    assert "WantedBy=multi-user.target\n" in unit
