"""The wrapper of a submitted job: `python -m hostd.runner JOB_FOLDER`, with the job's log as its output."""

import os
import sys
import time
from pathlib import Path

from hostd.machine import prctl
from hostd.runner.folder import JobFolder, Result
from hostd.runner.signals import signals_held
from hostd.runner.wrapper import run_command, this_process


def main() -> None:
    folder = JobFolder(Path(sys.argv[1]))
    prctl.set_name("hostd-job")
    with signals_held():
        # The daemon sends one byte once it has recorded this process. If it dies first, nothing may run.
        if os.read(sys.stdin.fileno(), 1):
            os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
            result = run_command(folder.read_launch())
        else:
            result = Result(exit_code=None, ended_at=time.time())
        folder.write_result(this_process(), result)
        if result.error:
            print(f"hostd: {result.error}", file=sys.stderr)


main()
