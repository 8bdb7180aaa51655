"""The wrapper of a job whose work the daemon does: it holds the lease until the daemon's signal ends it."""

import signal
import sys
from pathlib import Path

from hostd.runner.folder import JobFolder
from hostd.runner.wrapper import await_go

if await_go(JobFolder(Path(sys.argv[1]))):
    signal.pause()
