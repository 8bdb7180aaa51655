"""The wrapper of a render or stream that the daemon runs: `python -m hostd.video.attempts JOB_FOLDER`."""

import json
import sys
from pathlib import Path

from hostd._paths import StateDir
from hostd.client.attached import prepare_to_wrap
from hostd.runner.folder import ARGUMENTS_FILE, JobFolder
from hostd.runner.wrapper import await_go
from hostd.video.attempts.render import render
from hostd.video.attempts.stream import stay_on_air
from hostd.video.attempts.ticket import Ticket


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
