"""The wrapper of a submitted job: `python -m hostd.runner JOB_FOLDER`, with the job's log as its output."""

import sys
from pathlib import Path

from hostd.runner.folder import JobFolder
from hostd.runner.signals import signals_held
from hostd.runner.wrapper import await_go, run_command, this_process


def main() -> None:
    folder = JobFolder(Path(sys.argv[1]))
    with signals_held():
        if await_go(folder):
            result = run_command(folder.read_launch())
            folder.write_result(this_process(), result)
            if result.error:
                print(f"hostd: {result.error}", file=sys.stderr)


main()
