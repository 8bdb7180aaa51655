"""Follow one page, and say where it is wrong. test_pages.py runs this inside the page's namespaces."""

import os
import re
import signal
import sys
import time
from contextlib import closing
from importlib import import_module
from pathlib import Path

import yaml

from hostd._yaml_file import read_model
from hostd.daemon.config_file import read_config
from hostd.jobs.batch import Batch
from hostd.video.spec.model import Spec
from tests.manual.page import exchanges_in, paste, shows, steps_of
from tests.manual.parsing import parse_hostd_lines
from tests.manual.reader import Reader
from tests.support.box import PYTHON_WARNING

IS_PASTING = bool(os.environ.get("PASTE"))
PATIENCE_S = 4 if IS_PASTING else 20
STEP_LIMIT_S = 90
ONLY_LOOKS = re.compile(r"hostd (status|jobs|show|why|logs|plan|guard|schedules|fit|service logs)\b|cat |ls\b")


def follow(page, reader):
    """Return each step whose output is not what the page shows, with the text that it should have."""
    steps, corrections = steps_of(page), []
    props = page.stem.lower().replace("-", "_")
    if Path(__file__).with_name("props").joinpath(f"{props}.py").exists():
        import_module(f"tests.manual.props.{props}").prepare(reader)
    if not any("hostd serve" in step.text and step.action in ("sh", "console") for step in steps):
        reader.start_daemon()
    for step in steps:
        signal.alarm(STEP_LIMIT_S)
        try:
            real = take(step, reader)
        except Exception as error:
            return corrections, f"{page}:{step.line}: {type(error).__name__}: {error}"
        if real not in (None, step.text):
            corrections.append((step, real))
    log = reader.box.daemon_log()
    return corrections, "the daemon complained" if "Traceback" in log or PYTHON_WARNING.search(log) else None


def take(step, reader):
    """Do what a block says. If it shows output, return its text with the real output wherever that differs."""
    match step.action:
        case "console":
            exchanges = exchanges_in(step.text)
            assert step.text.startswith("$ "), "a console block begins with a command"
            return "".join(f"$ {command}\n{see(reader, command, shown)}" for command, shown in exchanges)
        case "output of":
            return see(reader, step.argument, step.text, only_looks=True)
        case "sh":
            succeed(reader, step.text)
        case "python":
            succeed(reader, f"python {reader.write('example.py', step.text)}")
        case "file":
            reader.write(step.argument, step.text)
        case "yaml":
            validate(reader.write("example.yaml", step.text))
        case "not run":
            check_without_running(step)
        case _:
            raise AssertionError("nothing checks this block; say why in a 'not run' comment")
    return None


def check_without_running(step):
    match step.language:
        case "yaml":
            yaml.compose(step.text)
        case "python":
            compile(step.text, "example.py", "exec")
        case "console":
            parse_hostd_lines("\n".join(each.command for each in exchanges_in(step.text)))
        case "sh":
            parse_hostd_lines(step.text)


def see(reader, command, shown, only_looks=False):
    deadline = time.monotonic() + (PATIENCE_S if only_looks or ONLY_LOOKS.match(command) else 0)
    while True:
        exit_code, real = reader.run(command)
        assert not PYTHON_WARNING.search(real), real
        if shows(shown, real):
            assert exit_code == 0 or shown.strip(".\n"), f"{command} exited with {exit_code}\n{real}"
            return shown
        if time.monotonic() > deadline:
            return "".join(f"{line.rstrip()}\n" for line in real.splitlines())
        time.sleep(0.1)


def succeed(reader, command):
    exit_code, output = reader.run(command)
    assert exit_code == 0, f"a command exited with {exit_code}\n{output}"
    assert not PYTHON_WARNING.search(output), output


def validate(file):
    keys = yaml.safe_load(file.read_text())
    if "scenes" in keys or "units" in keys:
        read_model(file, Spec if "scenes" in keys else Batch)
    else:
        read_config(file)


def give_up(*_):
    raise TimeoutError(f"this block was not over after {STEP_LIMIT_S} s")


def main(page, folder, nvml_library):
    signal.signal(signal.SIGALRM, give_up)
    reader = Reader(folder, nvml_library)
    os.environ["HOME"] = str(reader.home)  # for the ~ in a config that is validated here
    with closing(reader.paper):
        corrections, failure = follow(page, reader)
    complaints = []
    if IS_PASTING:
        for step, real in reversed(corrections):
            paste(page, step, real)
    else:
        complaints += [f"{page}:{step.line}: the real output is\n\n{real}" for step, real in corrections]
    if failure:
        complaints.append(f"{failure}\n\nThe daemon's log ends:\n{reader.box.daemon_log()[-3000:]}")
    sys.exit("\n".join(complaints) or 0)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
