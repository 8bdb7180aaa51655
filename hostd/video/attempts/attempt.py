"""One run of ffmpeg, and its record."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from hostd.core.encodes import Attempt, Cause
from hostd.errors import HostdError
from hostd.runner.folder import Launch, Result
from hostd.runner.wrapper import run_command
from hostd.video.arguments import Arguments
from hostd.video.attempts.taps import tapped
from hostd.video.failures import classify
from hostd.video.programs import find_ffmpeg, marked_as_tried
from hostd.video.secrets import Redactor
from hostd.video.translate import Command, to_cpu, video_encoder, with_fewer_threads
from hostd.video.trial import trial_of

_TAIL_BYTES = 64 * 1024
_TRIAL_TIMEOUT_S = 10.0
_NOT_FOUND = 127
_SPEED = re.compile(rb"speed=\s*(\d[\d.]*(?:e[+-]\d+)?)x")
_OUT_TIME = re.compile(rb"out_time_us=(\d+)\n")
_QUIT_KEY = b"[q] command received"


@dataclass(frozen=True)
class Hooks:
    """How the caller takes part in a run."""

    on_stderr: Callable[[bytes], None] = lambda _printed: None
    on_progress: Callable[[float], None] = lambda _encoded_s: None
    is_overdue: Callable[[], bool] | None = None
    stdin: int | None = None
    stdout: int | None = None
    on_report: Callable[[bytes], None] = lambda _report: None  # ffmpeg's -progress text


@dataclass(frozen=True)
class Run:
    result: Result
    attempt: Attempt
    was_stopped: bool  # the user asked for it
    has_video: bool = False
    was_closed_by_reader: bool = False

    @property
    def has_failed(self) -> bool:
        return self.result.exit_code != 0 and not self.was_stopped


def command_for(asked: Arguments, launch: Launch) -> Command:
    """Return what one attempt runs, as its record shows it."""
    assert launch.encode
    if launch.encode.is_on_gpu:
        return Command(asked)
    cpu, threads = to_cpu(asked), launch.encode.threads
    return Command(with_fewer_threads(cpu.arguments, threads), cpu.dropped) if threads else cpu


def run_trial(launch: Launch, asked: Arguments) -> Run:
    """Encode half a second on NVENC with the real settings."""
    assert launch.encode
    trial = trial_of(asked, launch.encode.width, launch.encode.height)
    deadline = time.monotonic() + _TRIAL_TIMEOUT_S
    with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
        hooks = Hooks(is_overdue=lambda: time.monotonic() > deadline, stdin=nothing.fileno(), stdout=nothing.fileno())
        run = run_attempt(launch, Command(trial), trial, hooks)
    return replace(run, attempt=replace(run.attempt, is_test=True, encoder=video_encoder(asked)))


def run_attempt(launch: Launch, command: Command, actual: Arguments, hooks: Hooks) -> Run:
    """Run `actual`, which is `command` with its outputs redirected. Call this within `signals_held`."""
    printed, progress = bytearray(), bytearray()

    def on_stderr(chunk: bytes) -> None:
        printed[:] = (printed + chunk)[-_TAIL_BYTES:]
        hooks.on_stderr(chunk)

    def on_progress(chunk: bytes) -> None:
        progress[:] = chunk
        hooks.on_report(chunk)
        for microseconds in _OUT_TIME.findall(chunk)[-1:]:
            hooks.on_progress(int(microseconds) / 1e6)

    started_at, started = time.time(), time.monotonic()
    with tapped(on_stderr) as stderr, tapped(on_progress) as progress_pipe:
        os.set_inheritable(progress_pipe, True)
        watched = [] if actual.has("progress") else ["-progress", f"pipe:{progress_pipe}"]
        result = _run_ffmpeg(launch, [*watched, *actual.words()], stderr, hooks)

    was_stopped = result.was_signalled or result.was_cancelled or _QUIT_KEY in printed
    redactor, speeds = Redactor(command.arguments.words()), _SPEED.findall(printed + progress)
    attempt = Attempt(
        encoder=video_encoder(command.arguments),
        command=[launch.command[0], *redactor.public_words],
        exit_code=result.exit_code,
        started_at=started_at,
        duration_s=time.monotonic() - started,
        speed=float(speeds[-1]) if speeds else None,
        peak_bytes=result.largest_rss_bytes or None,
        dropped_options=command.dropped,
    )
    if result.exit_code and not was_stopped:
        cause, detail = classify(redactor.text(printed.decode(errors="replace")))
        if cause is Cause.OTHER and result.signal_number:
            detail = f"it was ended by signal {result.signal_number}"
        attempt = replace(attempt, cause=cause, detail=result.error or detail)
    return Run(result, attempt, was_stopped)


def _run_ffmpeg(launch: Launch, words: list[str], stderr: int, hooks: Hooks) -> Result:
    try:
        program = find_ffmpeg(launch.command[0])
    except HostdError as error:
        return Result(_NOT_FOUND, error=str(error), ended_at=time.time())
    environment = launch.added_environment | marked_as_tried(program)
    launch = replace(launch, command=[program, *words], added_environment=environment)
    return run_command(launch, (hooks.stdin, hooks.stdout, stderr), hooks.is_overdue)
