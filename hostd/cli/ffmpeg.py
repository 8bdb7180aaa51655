"""`hostd ffmpeg` and `hostd-ffmpeg`: ffmpeg, with a fallback from NVENC to the CPU."""

import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn

from hostd import replies
from hostd.cli import attached
from hostd.cli.output import EXIT_NOT_RUN, fail, say
from hostd.client import Client
from hostd.core.jobs import Attempt
from hostd.errors import HostdError
from hostd.runner.folder import Launch, Result
from hostd.runner.signals import signals_held
from hostd.runner.wrapper import exit_like, run_command
from hostd.video.arguments import parse_arguments
from hostd.video.failures import classify, explain
from hostd.video.translate import to_cpu


def main() -> NoReturn:
    stand_in(sys.argv[1:])


def stand_in(words: list[str]) -> NoReturn:
    arguments = parse_arguments(words)
    if arguments.makes_nothing:
        os.execvp("ffmpeg", ["ffmpeg", *words])
    attached.prepare_to_wrap()
    client = Client()
    try:
        job = client._create_job(kind="render", arguments=words, cwd=str(Path.cwd()), attached=True)
        job = attached.await_admission(client, job)
        if "nvenc" in job["slots"]:
            new_files = [Path(file.url) for file in arguments.outputs if not os.path.lexists(file.url)]
            with signals_held():
                result, attempt = _attempt(job)
                if result.exit_code == 0 or result.was_signalled or result.was_cancelled:
                    _finish(job, result, attempt)
            for file in new_files:
                with suppress(OSError):
                    file.unlink()
            job = attached.await_admission(client, client._fall_back(job["id"], asdict(attempt)))
    except HostdError as error:
        fail(str(error), EXIT_NOT_RUN)
    dropped = to_cpu(arguments).dropped
    if job["attempts"]:
        say(f"{explain(Attempt(**job['attempts'][0]))}; encoding with {job['encoder']}")
    with signals_held():
        result, attempt = _attempt(job)
        _finish(job, result, replace(attempt, dropped_options=dropped))


def _attempt(job: replies.Job) -> tuple[Result, Attempt]:
    launch: Launch = attached.folder_of(job).read_launch()
    reader, writer = os.pipe()
    tail: deque[bytes] = deque(maxlen=256)

    def copy() -> None:
        while chunk := os.read(reader, 65536):
            tail.append(chunk)
            os.write(2, chunk)

    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    started = time.monotonic()
    result = run_command(launch, stderr=writer)
    os.close(writer)
    copier.join()
    cause, detail = classify(b"".join(tail).decode(errors="replace")) if result.exit_code else (None, None)
    return result, Attempt(job["encoder"], launch.command, result.exit_code, cause, detail, time.monotonic() - started)


def _finish(job: replies.Job, result: Result, attempt: Attempt) -> NoReturn:
    attached.record(job, replace(result, attempts=[*(Attempt(**each) for each in job["attempts"]), attempt]))
    exit_like(result)
