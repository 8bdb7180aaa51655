"""`hostd uninstall`, with a real daemon and a stand-in for the manager. tests/guest has the real one."""

import subprocess

import pytest

from tests.support.box import is_running, until, until_exists
from tests.support.stand_ins import StandIn, call

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("calls")]


def left(ran):
    """Return the command for each thing that it says is left."""
    lines = ran.stdout.partition("removes it.\n\n")[2].splitlines()
    return dict(zip(lines[::2], map(str.strip, lines[1::2]), strict=True))


@pytest.fixture
def busy(box, paper):
    """Return the PIDs of a server and a job that hostd has started. Another job is queued."""
    chat = StandIn.engine(box, "chat")
    box.start(slots={"gpu": 1}, services={"chat": chat.on_demand | {"memory": "1GiB"}}).client.control("chat", "start")
    box.service_in("chat", "ready", changing=False)
    server = until(lambda: box.service("chat")["pid"])
    box.submit(["sh", "-c", "echo $$; exec sleep 90"], gpu=True, name="train")
    box.submit(["touch", "ran"], gpu=True)
    return [server, int(until(lambda: b"".join(box.client.log("1"))))]


@pytest.mark.parametrize("did_linger", [False, True])
def test_it_turns_off_only_what_setup_turned_on(box, calls, did_linger):
    config, lingers = box.folder / "my 100% $box.yaml", box.folder / "lingers"
    config.write_text("listen: off\n")
    if did_linger:
        lingers.touch()
    for _ in range(2):  # the second finds lingering on either way
        assert box.cli("setup", "--yes", "--config", config).returncode == 0
    calls.unlink()
    assert "disable --now hostd" in box.cli("uninstall", "--dry-run").stdout
    assert (box.cli("uninstall", input="n\n").returncode, calls.exists()) == (1, False)

    ran = box.cli("uninstall", input="y\n")
    assert calls.read_text().startswith("systemctl --user disable --now hostd\nsystemctl --user daemon-reload\n")
    assert (ran.returncode, list((box.folder / "config/systemd/user").iterdir())) == (0, [])
    assert (lingers.exists(), any(each.startswith("lingering") for each in left(ran))) == (did_linger, did_linger)
    assert left(ran)["the config"] == f"rm '{config}'"
    assert box.cli("uninstall").stdout.startswith("There is nothing to stop")


@pytest.mark.parametrize("is_daemon_up", [True, False])
def test_it_stops_what_hostd_started(box, busy, is_daemon_up):
    if not is_daemon_up:
        box.kill_daemon()
    ran = box.cli("uninstall", "--yes", "--config", "config.yaml")
    assert (ran.returncode, "the server chat" in ran.stdout, box.daemon.poll() is None) == (0, True, False), ran
    assert (list(filter(is_running, busy)), (box.folder / "ran").exists()) == ([], False)
    assert list(left(ran)) == ["the config", "the history, logs, tokens and any queued jobs", "the program"]


def test_it_works_on_the_units_state_folder_whatever_the_shell_names(box, busy):
    box.cli("setup", "--yes", "--config", "config.yaml")
    ran = box.cli("uninstall", "--dry-run", env=box.env | {"HOSTD_STATE_DIR": str(box.folder / "trial")})
    assert "cancel the running job 1 (train)" in ran.stdout


def test_a_unit_that_setup_did_not_write_is_disabled_and_kept(box, calls):
    unit = box.folder / "config/systemd/user/hostd.service"
    unit.parent.mkdir(parents=True)
    unit.write_text("[Service]\nExecStart=hostd serve\n")
    ran = box.cli("uninstall", "--yes")
    assert (calls.read_text(), unit.exists()) == ("systemctl --user disable --now hostd\n", True)
    assert left(ran)["the unit, which setup did not write"] == f"rm {unit}"


def test_what_is_kept_running_keeps_lingering_and_ends_by_the_command_given(box, busy):
    box.cli("setup", "--yes", "--config", "config.yaml")
    box.kill_daemon()  # as the real manager would stop it
    commands = left(box.cli("uninstall", "--yes", "--keep-running"))
    assert (list(filter(is_running, busy)), (box.folder / "lingers").exists()) == (busy, True)
    for what in ("the server chat, which is running", "job 1, which is running", "lingering, which setup turned on"):
        subprocess.run(commands[what], shell=True, check=True, env=box.env)
    until(lambda: not any(map(is_running, busy)))
    assert not (box.folder / "lingers").exists()


def test_the_owners_own_servers_are_woken_or_left_and_their_own_run_goes_on(box, paper):
    chat, speech = paper.vllm(0.3), StandIn.engine(box, "speech")
    servers = [chat.start_by_hand(), speech.start_by_hand()]
    by_script = {"start_command": ["true"], "stop_command": ["kill", str(servers[1].pid)], "on_demand": True}
    services = {"chat": chat.managed | {"lend": {"by": "sleep"}}, "speech": speech.watched | by_script}
    box.start(services=services).service_in("chat", "ready")
    box.service_in("speech", "ready")
    box.client.control("chat", "sleep")
    box.service_in("chat", "asleep", changing=False)
    run = box.spawn(["hostd", "run", "--memory", "8MiB", *until_exists("go")])
    box.job_in("running")
    ran = box.cli("uninstall", "--yes", "--config", "config.yaml")
    assert (ran.returncode, [each.poll() for each in (*servers, run)]) == (0, [None] * 3), ran
    assert call(f"{chat.url}/is_sleeping").body == {"is_sleeping": False}
    (box.folder / "go").touch()
    assert run.wait() == 0


def test_a_container_is_stopped_only_if_hostd_started_it(box, paper, docker):
    engines = [StandIn.engine(box, name) for name in ("mine", "hostds")]
    mine, hostds = (docker.start(each.command, each.name, env=box.env | each.env) for each in engines)
    hostds.process.kill()
    hostds.process.wait()
    box.start(services={each.name: each.watched | {"container": each.name, "memory": "1GiB"} for each in engines})
    box.service_in("mine", "ready")
    assert box.cli("service", "start", "hostds").returncode == 0
    until(lambda: box.service("hostds")["pid"])
    ran = box.cli("uninstall", "--yes", "--config", "config.yaml")
    assert (ran.returncode, is_running(mine.process.pid), is_running(hostds.process.pid)) == (0, True, False), ran
    assert left(ran)["the server mine, which is running"] == "docker stop mine"
