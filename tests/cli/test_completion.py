"""Tab, as click's protocol carries it, and in a real bash."""

import os
import pty
import shlex
import signal
import socket
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from tests.support.box import until, until_exists

SERVICES = {
    "chat": {"command": ["llama-server", "-m", "a.gguf"], "on_demand": True},
    "my $coder": {"command": ["llama-server", "-m", "b.gguf"]},
}
PRESETS = {"nightly": {"kind": "command", "command": ["true"], "memory": "8MiB"}}


def offered(box, line):
    """Return each word that zsh would get for the end of `line`, with its help."""
    words = {"COMP_WORDS": f"hostd {line}", "COMP_CWORD": str(len(line.split(" ")))}
    ran = box.cli(env=box.env | words | {"_HOSTD_COMPLETE": "zsh_complete"})
    assert (ran.returncode, ran.stderr) == (0, "")
    lines = ran.stdout.strip().splitlines()
    return dict(zip(lines[1::3], lines[2::3], strict=True))


@pytest.mark.long
def test_each_command_is_offered_what_suits_it(box):
    box.start(slots={"gpu": 1}, services=SERVICES, presets=PRESETS)
    box.outcome_of(box.submit(["true"], name="good"))
    box.outcome_of(box.submit(["false"], name="bad"))
    box.cli("run", "--memory", "8MiB", "true")
    box.job_in("running", box.submit(until_exists("go"), gpu=True, name="train", preemptible=True))
    box.job_in("running", box.submit(until_exists("go")))
    box.submit(["true"], gpu=True, name="next")
    lease = box.client.hold("8MiB", "1h")
    # On a busy machine the daemon may miss Tab's time limit, so an empty answer is asked for again.
    assert until(partial(offered, box, "cancel ")) == {
        "5": "sh (running)",
        "4": "train (running)",
        "6": "next (queued)",
    }
    for line, words in {
        "cancel 4 ": ["5", "6"],
        "change ": ["6"],
        "interrupt ": ["4"],
        "retry ": ["2"],
        "logs ": ["5", "4", "6", "2", "1"],
        "show 3": ["3"],
        "why c": ["chat"],
        "submit --after ": ["5", "4", "6"],
        "service stop ": ["chat", "my $coder"],
        "service sleep ": ["chat"],
        "preset n": ["nightly"],
        "release ": [lease["id"]],
    }.items():
        assert list(until(partial(offered, box, line))) == words, line


def test_with_no_daemon_only_commands_are_offered(box):
    assert offered(box, "cancel ") == {}
    assert list(offered(box, "sta")) == ["status"]


@pytest.mark.long
def test_a_frozen_daemon_is_given_up_on_even_once_its_backlog_is_full(box):
    box.start().daemon.send_signal(signal.SIGSTOP)
    with ExitStack() as stack:
        stack.callback(box.daemon.send_signal, signal.SIGCONT)
        assert offered(box, "service stop ") == {}
        with suppress(BlockingIOError):
            while True:
                with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as caller:
                    caller.connect(str(box.state / "hostd.sock"))
        assert offered(box, "service stop ") == {}


def typed_in_bash(box, keystrokes):
    """Return the arguments of each `hostd` command that an interactive bash was left to run."""
    script = box.cli(env=box.env | {"_HOSTD_COMPLETE": "bash_source"}).stdout
    (box.folder / "bashrc").write_text(
        script + '\n: >typed; hostd() { echo "${@@Q}" >>typed; }\n'
    )  # Tab skips a function
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as keys, os.fdopen(terminal) as tty:
        env = box.env | {"HOME": str(box.folder), "TERM": "dumb", "INPUTRC": os.devnull}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), tty)
        bash = box.spawn(["bash", "--rcfile", "bashrc", "-i"], env=env, start_new_session=True, **streams)
        keys.write(f"{keystrokes}\nexit\n".encode())
        bash.wait(timeout=90)
    return list(map(shlex.split, (box.folder / "typed").read_text().splitlines()))


@pytest.mark.long
def test_tab_in_bash_fills_in_names_as_single_words_and_still_finds_files(box):
    box.start(services=SERVICES).outcome_of(box.submit(["false"]))
    (box.folder / "train.py").touch()
    assert typed_in_bash(box, "hostd ru\t-- python trai\t") == [["run", "--", "python", "train.py"]]
    until(lambda: typed_in_bash(box, "hostd service resta\tm\t") == [["service", "restart", "my $coder"]])
    until(lambda: typed_in_bash(box, "hostd retry \t") == [["retry", "1"]])
