"""The wrapper of a render or stream that the daemon runs: `python -m hostd.driver JOB_FOLDER`."""

import json
import sys
from pathlib import Path

from hostd._paths import StateDir
from hostd.driver.attached import prepare_to_wrap
from hostd.driver.render import render
from hostd.driver.stream import stay_on_air
from hostd.driver.ticket import Ticket
from hostd.runner.folder import ARGUMENTS_FILE, JobFolder
from hostd.runner.wrapper import await_go


def main() -> None:
    folder = JobFolder(Path(sys.argv[1]))
    prepare_to_wrap()
    if not await_go(folder):
        return
    ticket = Ticket(StateDir(folder.path.parent.parent), folder.path.name, folder.read_launch())
    if ticket.encode.is_stream:
        stay_on_air(ticket, json.loads((folder.path / ARGUMENTS_FILE).read_bytes()))
    render(ticket, ticket.launch.command[1:], writes_job_file=True)


main()
