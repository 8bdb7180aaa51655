"""Being a job's wrapper in the caller's own process, as `hostd run` and `hostd ffmpeg` are."""

import math
import signal
from itertools import chain
from types import FrameType

from hostd import replies
from hostd.client import Client
from hostd.client.messages import EXIT_NOT_RUN, fail, say, wait_for
from hostd.runner.folder import JobFolder, Result
from hostd.runner.signals import CANCEL
from hostd.runner.wrapper import this_process


def prepare_to_wrap() -> None:
    """Call before creating the job: from then on, the daemon may cancel it."""

    def on_cancel(_number: int, _frame: FrameType | None) -> None:
        fail("cancelled", 128 + signal.SIGTERM)

    signal.signal(CANCEL, on_cancel)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def await_admission(client: Client, job: replies.Job, patience_s: float = math.inf) -> replies.Job:
    """Raises DaemonUnreachableError once the daemon has been away for `patience_s`."""
    job = wait_for(chain([job], client._changes(job["id"], patience_s)), "running", "finished")
    if job["state"] == "finished":
        fail(f"job {job['id']} {job['outcome']}: {job['detail']}", EXIT_NOT_RUN)
    return job


def record(folder: JobFolder, result: Result) -> None:
    """Leave the result for the daemon. Failing to must not hide the command's own exit code."""
    try:
        folder.create()
        folder.write_result(this_process(), result)
    except OSError as error:
        say(f"cannot record the result of job {folder.path.name}: {error}")
    if result.error or result.was_cancelled:
        say(result.error or "cancelled")
