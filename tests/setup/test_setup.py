"""`hostd setup`, with the real systemd-analyze and a stand-in for the manager."""

import os
import pty
import subprocess

import pytest

from hostd._paths import StateDir
from hostd.config import load_config
from hostd.setup.draft import Draft
from hostd.setup.templates import unit_text
from tests.support.servers import StandInVllm


def verify(unit):
    checked = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_it_installs_a_config_for_this_box_and_a_unit_that_verifies(box, calls):
    server = StandInVllm(box)
    assert box.cli("setup", input="y\n").returncode == 0
    config = load_config(box.folder / "config/hostd/config.yaml")
    assert config.memory.floor
    assert config.listen.host == "127.0.0.1"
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


@pytest.mark.parametrize(
    ("options", "typed", "host"),
    [
        ([], b"y\ny\n", "0.0.0.0"),
        ([], b"\ny\n", "127.0.0.1"),
        (["--yes"], b"y\n", "127.0.0.1"),
        (["--no-lan"], b"y\n", "127.0.0.1"),
        (["--yes", "--lan"], b"", "0.0.0.0"),
    ],
)
def test_it_listens_on_the_lan_only_when_the_owner_says_so(box, calls, options, typed, host):
    keyboard, terminal = pty.openpty()
    only_lan = ("--no-gateway", "--no-gateways", "--no-lend")
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        keys.write(typed)
        assert box.cli("setup", "--no-start", *only_lan, *options, stdin=stdin).returncode == 0
    assert load_config(box.folder / "config/hostd/config.yaml").listen == (host, 7411)


def test_turning_on_the_lan_changes_one_value_of_the_owners_config(box, calls):
    mine = box.folder / "dotfiles.yaml"
    mine.write_bytes(b"# mine\r\nlisten: localhost:9000  # for now\r\nffmpeg: /opt/private/ffmpeg\r\n")
    mine.chmod(0o640)
    (box.folder / "link.yaml").symlink_to(mine)
    command = ("setup", "--yes", "--no-start", "--lan", "--config", "link.yaml")
    shown = box.cli(*command).stdout
    assert "listen: 0.0.0.0:9000" in shown
    assert "/opt/private" not in shown
    assert mine.read_bytes() == b'# mine\r\nlisten: "0.0.0.0:9000"  # for now\r\nffmpeg: /opt/private/ffmpeg\r\n'
    assert mine.stat().st_mode & 0o777 == 0o640
    assert "listen" not in box.cli(*command).stdout


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", ""),
        ("a.yaml", "---\n# nothing yet"),
        ("a.yaml", "listen:\nffmpeg: mine\n"),
        ("a.yaml", "\ufeff'listen' : off"),
        ("a.yaml", "\ufeffffmpeg: mine\n...\n"),
        ("a.yaml", "  slots:\n    gpu: 1\n"),
        ("a.yaml", "{slots: {gpu: 1}}"),
        ("a.json", "{}"),
        ("a.json", '{\n\t"listen": null,\n\t"ffmpeg": "mine"\n}'),
    ],
)
def test_a_setting_goes_into_a_config_however_it_was_written(tmp_path, name, text):
    path = tmp_path / name
    path.write_text(text)
    draft = Draft.of(path)
    path.write_text(draft.text_with({("listen",): "0.0.0.0:1"}))
    assert load_config(path) == draft.config.model_copy(update={"listen": ("0.0.0.0", 1)})


def test_a_setting_goes_into_a_section(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("slots:\n    gpu: 1  # one card\nffmpeg: mine\n")
    changed = Draft.of(path).text_with({("slots", "nvenc"): 4, ("slots", "gpu"): 2})
    assert changed == "slots:\n    nvenc: 4\n    gpu: 2  # one card\nffmpeg: mine\n"


def test_a_new_setting_does_not_part_a_key_from_its_comment(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("# mine\n\n# the newer build\nffmpeg: mine\n")
    assert (
        Draft.of(path).text_with({("guard",): "off"}) == '# mine\n\nguard: "off"\n\n# the newer build\nffmpeg: mine\n'
    )
