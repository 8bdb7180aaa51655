"""The wrapper of a submitted job: `python -m hostd.runner JOB_FOLDER`, with the job's log as its output.

A spare is started with no folder, and is told one later.
"""

import json
import os
import sys
from pathlib import Path

from hostd.machine import prctl
from hostd.runner.folder import JobFolder
from hostd.runner.signals import signals_held
from hostd.runner.wrapper import await_go, run_command, this_process


def await_job() -> JobFolder:
    prctl.set_name("hostd-spare")
    with os.fdopen(0, "rb", buffering=0, closefd=False) as gate:  # unbuffered, so that the go stays unread
        folder = JobFolder(Path(json.loads(gate.readline() or sys.exit())))
    with folder.log.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    return folder


def main() -> None:
    folder = JobFolder(Path(sys.argv[1])) if sys.argv[1:] else await_job()
    with signals_held():
        if await_go(folder):
            result = run_command(folder.read_launch())
            folder.write_result(this_process(), result)
            if result.error:
                print(f"hostd: {result.error}", file=sys.stderr, flush=True)
    os._exit(0)  # the next job waits for this exit, and Python's tidying would only delay it


main()
