"""Being a job's wrapper in the caller's own process, as `hostd run` and `hostd ffmpeg` are."""

import signal
from itertools import chain
from types import FrameType

from hostd import replies
from hostd._paths import StateDir
from hostd.cli.output import EXIT_NOT_RUN, fail, say, wait_for
from hostd.client import Client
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


def await_admission(client: Client, job: replies.Job) -> replies.Job:
    job = wait_for(chain([job], client._changes(job["id"])), "running", "finished")
    if job["state"] == "finished":
        fail(f"job {job['id']} {job['outcome']}: {job['detail']}", EXIT_NOT_RUN)
    return job


def folder_of(job: replies.Job) -> JobFolder:
    return JobFolder(StateDir.find().job(job["id"]))


def record(job: replies.Job, result: Result) -> None:
    """Leave the result for the daemon. Failing to must not hide the command's own exit code."""
    try:
        folder_of(job).create()
        folder_of(job).write_result(this_process(), result)
    except OSError as error:
        say(f"cannot record the result of job {job['id']}: {error}")
    if result.error or result.was_cancelled:
        say(result.error or "cancelled")
