"""`hostd run` behaves as the command itself."""

import os
import pty
import signal
import subprocess

import pytest

from hostd.machine.procfs import descendants, read
from tests.support.box import HOSTD, is_running, python, until

RUN = [HOSTD, "run", "--memory", "32MiB", "--"]
COUNT_SIGNALS = python(
    "import signal\n"
    "awaited = {signal.SIGINT, signal.SIGUSR1}\n"
    "signal.pthread_sigmask(signal.SIG_BLOCK, awaited)\n"
    "print('ready', flush=True)\n"
    "while signal.sigwait(awaited) == signal.SIGINT: print('interrupted', flush=True)"
)


def test_streams_folder_descriptors_and_exit_code(box):
    reader, writer = os.pipe()
    os.write(writer, b"extra\n")
    os.close(writer)
    script = f"cat - /dev/fd/{reader}; pwd; echo oops >&2; exit 42"
    ran = box.start().cli(*RUN[1:], "sh", "-c", script, input="in\n", pass_fds=[reader])
    assert (ran.stdout, ran.stderr, ran.returncode) == (f"in\nextra\n{box.folder}\n", "oops\n", 42)
    assert box.client.wait("1")["exit_code"] == 42


def test_the_environment_and_signal_state_are_the_callers(box):
    env = {"HOSTD_STATE_DIR": str(box.state), "PATH": os.defpath}
    box.start()
    for command in (["env"], ["grep", "^Sig[BI]", "/proc/self/status"]):
        assert box.cli(*RUN[1:], *command, env=env).stdout == subprocess.check_output(command, env=env, text=True)


def test_arguments_that_are_not_text_arrive_whole(box):
    odd = os.fsdecode(b"caf\xe9 $(x) \x1b[31m")
    box.start()
    assert box.cli(*RUN[1:], "printf", "%s", odd, text=False).stdout == os.fsencode(odd)
    box.cli("submit", "--", "printf", "%s", odd)
    assert box.cli("logs", "-f", "2", text=False).stdout == os.fsencode(odd)
    assert "\x1b" not in box.cli("show", "2").stdout


@pytest.mark.parametrize(("program", "exit_code"), [("no-such-program", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_start_exits_as_in_a_shell(box, program, exit_code):
    ran = box.start().cli(*RUN[1:], program)
    assert (ran.returncode, f"cannot run {program}" in ran.stderr) == (exit_code, True)


def test_it_dies_of_the_signal_that_its_command_died_of(box):
    assert box.start().cli(*RUN[1:], "sh", "-c", "kill -INT $$").returncode == -signal.SIGINT
    assert box.client.wait("1")["exit_code"] == 130


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_exactly_once(box, send):
    run = box.start().spawn([*RUN, *COUNT_SIGNALS], stdout=subprocess.PIPE, start_new_session=True)
    run.stdout.readline()
    for _ in range(5):
        send(run.pid, signal.SIGINT)
        assert run.stdout.readline() == b"interrupted\n"
        until(lambda: all(b"ShdPnd:\t0000000000000000" in read(pid, "status") for pid in descendants(run.pid)))
    run.send_signal(signal.SIGUSR1)
    assert (run.stdout.read(), run.wait()) == (b"", 0)


def test_it_has_the_terminal_and_ctrl_c(box):
    keyboard, terminal = pty.openpty()
    script = 'test -t 0 && test -t 1 && read answer < /dev/tty && echo "got $answer" && exec sleep 600'
    run = box.start().spawn(["setsid", "--ctty", *RUN, "sh", "-c", script], stdin=terminal, stdout=terminal)
    os.write(keyboard, b"yes\n")
    with os.fdopen(keyboard, "rb", buffering=0) as screen:
        assert [screen.readline() for _ in range(2)] == [b"yes\r\n", b"got yes\r\n"]
        os.write(keyboard, b"\x03")
        assert run.wait() == -signal.SIGINT


def test_leaving_the_queue_cancels_the_job_and_cancelling_it_ends_the_wait(box):
    box.start(slots={"gpu": 1}).client.acquire("busy", memory=0, slots={"gpu": 1})
    for job_id, leave in [("1", lambda run: run.send_signal(signal.SIGINT)), ("2", lambda _: box.client.cancel("2"))]:
        run = box.spawn([HOSTD, "run", "--gpu", "--memory", "1MiB", "--", "touch", "ran"], stderr=subprocess.PIPE)
        assert b"waits" in run.stderr.readline()
        leave(run)
        assert run.wait() != 0
        assert b"Traceback" not in run.stderr.read()
        assert box.client.wait(job_id)["outcome"] == "cancelled"
    assert not (box.folder / "ran").exists()


@pytest.mark.parametrize("verb", ["run", "submit"])
def test_cancel_ends_the_whole_tree_even_what_hides_and_ignores_sigterm(box, verb):
    script = "(setsid sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 600' &); exec sleep 600"
    box.start(stop_timeout="200ms").spawn([HOSTD, verb, "--memory", "32MiB", "--", "sh", "-c", script])
    hidden = int(until(lambda: (box.folder / "pid").exists() and (box.folder / "pid").read_text()))
    assert "job 1 cancelled" in box.cli("cancel", "1").stderr
    assert not is_running(hidden)


def test_killing_the_wrapper_leaves_no_command_running_without_a_lease(box):
    run = box.start().spawn([*RUN, "sh", "-c", "echo $$; exec sleep 600"], stdout=subprocess.PIPE)
    command_pid = int(run.stdout.readline())
    run.kill()
    assert box.client.wait("1")["outcome"] == "lost"
    until(lambda: not is_running(command_pid))


def test_the_kernel_prefers_to_kill_a_job(box):
    assert int(box.start().cli(*RUN[1:], "cat", "/proc/self/oom_score_adj").stdout) >= 500


def test_a_script_with_no_first_line_runs_as_in_a_shell(box):
    assert box.start().cli(*RUN[1:], box.install("plain", 'echo "$1"'), "a b").stdout == "a b\n"


def test_a_suspended_wait_lets_others_go_first(box):
    busy = box.start(slots={"gpu": 1}).client.acquire("busy", memory=0, slots={"gpu": 1})
    run = box.spawn([HOSTD, "run", "--gpu", "--memory", "1MiB", "--", "true"], stderr=subprocess.PIPE)
    run.stderr.readline()
    run.send_signal(signal.SIGSTOP)
    until(lambda: box.client.job("1")["reason"]["code"] == "suspended")
    box.client.release(busy["id"])
    assert box.client.wait(box.submit(["true"], gpu=True))["outcome"] == "succeeded"
    run.send_signal(signal.SIGCONT)
    assert run.wait() == 0


def test_a_job_that_leaves_work_in_the_background_says_so_and_teaches_nothing(box):
    launcher = ["sh", "-c", "(until [ -e go ]; do sleep 0.02; done; touch gone) &"]
    assert "left processes running" in box.start().client.wait(box.submit(launcher))["detail"]
    (box.folder / "go").touch()
    until((box.folder / "gone").exists)
    assert box.client.job(box.submit(launcher, memory=None))["claim_basis"] == "the default for a first run"


def test_a_missing_command_is_not_found_even_past_a_closed_folder_on_the_path(box):
    (closed := box.folder / "closed").mkdir(mode=0)
    obeying_modes = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    env = box.start().env | {"PATH": f"{closed}:{box.env['PATH']}"}
    assert box.spawn([*obeying_modes, HOSTD, "run", "--", "no-such-program"], env=env).wait() == 127
    closed.rmdir()
