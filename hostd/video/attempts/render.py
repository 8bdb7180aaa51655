"""Making one video: an NVENC attempt if it was granted, then one on the CPU if that fails."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import NoReturn

from hostd.client.messages import say
from hostd.core.encodes import Mode
from hostd.runner.signals import signals_held
from hostd.video.arguments import Arguments, parse_arguments
from hostd.video.attempts.attempt import Hooks, Run, command_for, run_attempt, run_trial
from hostd.video.attempts.progress import ProgressRelay
from hostd.video.attempts.staging import AppendedPlaylists, Staging
from hostd.video.attempts.taps import ReplayableInput, has_lost_reader, tapped, write_all
from hostd.video.attempts.ticket import Ticket
from hostd.video.endpoints import Endpoint, endpoint_of, endpoints, is_replayable, local_path
from hostd.video.failures import explain, summarise
from hostd.video.translate import Command, video_encoder

_LOW_PRIORITY = 10
_SILENT_LEVELS = ("quiet", "panic", "fatal", "-8", "0", "8")
_STDERR, _STDOUT = 2, 1


def render(
    ticket: Ticket, words: list[str], *, writes_job_file: bool, show_progress: Callable[[float], None] | None = None
) -> NoReturn:
    """Encode, leave the record, and exit as ffmpeg did."""
    _Render(ticket, parse_arguments(words), writes_job_file, show_progress).run()


class _Render:
    def __init__(
        self, ticket: Ticket, asked: Arguments, writes_job_file: bool, show_progress: Callable[[float], None] | None
    ) -> None:
        self._ticket = ticket
        self._asked = asked
        self._writes_job_file = writes_job_file
        self._show_progress = show_progress
        self._may_fall_back = ticket.encode.is_on_gpu and ticket.encode.mode == Mode.AUTO
        self._stdin: ReplayableInput | None = None
        self._has_written_stdout = False
        self._progress = ProgressRelay(asked)

    def run(self) -> NoReturn:
        if self._may_fall_back:
            self._try_gpu()
            self._ticket.try_again(on_gpu_without_daemon=False)
        with signals_held():
            self._finish(self._attempt(is_last=True))

    def _try_gpu(self) -> None:
        """Return only if the CPU should have a go."""
        with signals_held():
            if not is_replayable(self._asked):
                trial = run_trial(self._ticket.launch, self._asked)
                if trial.result.exit_code != 0 or trial.was_stopped:
                    self._ticket.note(trial.attempt)
                    if trial.was_stopped:
                        self._ticket.finish(trial.result)
                    return
            if Endpoint.STANDARD_STREAM in endpoints(self._asked.inputs):
                self._stdin = ReplayableInput()
            playlists = AppendedPlaylists(self._asked)
            run = self._attempt(is_last=False)
            if not run.has_failed:
                self._finish(run)
            if self._has_spent_a_pipe():
                self._say(
                    f"{explain(run.attempt)}; data has gone through a pipe, so a second attempt would be incomplete"
                )
                self._finish(run)
            playlists.restore()

    def _has_spent_a_pipe(self) -> bool:
        is_input_gone = self._stdin is not None and not self._stdin.is_whole
        return is_input_gone or self._has_written_stdout or Endpoint.PIPE in endpoints(self._asked.files)

    def _attempt(self, *, is_last: bool) -> Run:
        launch = self._ticket.launch
        command = command_for(self._asked, launch)
        self._announce(command)
        if not self._ticket.encode.is_on_gpu and is_replayable(self._asked):
            launch = replace(launch, niceness=_LOW_PRIORITY)  # nobody is waiting on it live, and chat should not
        with Staging(command.arguments) as staging, ExitStack() as taps:
            hooks = Hooks(
                lambda printed: write_all(_STDERR, staging.as_typed(printed)),
                self._on_progress,
                on_report=self._progress.receive,
            )
            if self._stdin:
                hooks = replace(hooks, stdin=taps.enter_context(self._stdin.from_the_start(keeps=not is_last)))
            if not is_last and Endpoint.STANDARD_STREAM in endpoints(self._asked.outputs):
                hooks = replace(hooks, stdout=taps.enter_context(tapped(self._pass_stdout)))
            run = run_attempt(launch, command, self._progress.take_over(staging.arguments), hooks)
            run = self._published(self._excused(run), staging)
        self._ticket.note(run.attempt)
        return run

    def _excused(self, run: Run) -> Run:
        """A program that reads frames from a pipe ends ffmpeg once it has enough: by a signal, or by closing it."""
        only_feeds_caller = all(endpoint_of(file) is Endpoint.STANDARD_STREAM for file in self._asked.outputs)
        is_cut_short = run.result.exit_code and not (run.result.was_cancelled or run.result.error)
        if not (only_feeds_caller and is_cut_short and (run.was_stopped or has_lost_reader(_STDOUT))):
            return run
        attempt = replace(run.attempt, cause=None, detail="its caller stopped reading")
        return replace(run, attempt=attempt, was_stopped=True, was_closed_by_reader=True)

    def _published(self, run: Run, staging: Staging) -> Run:
        """Ctrl-C is how a recording ends, so what ffmpeg closed then is kept. A spec is all or nothing."""
        was_closed_cleanly = run.was_stopped and not run.result.signal_number and not run.result.was_cancelled
        if run.result.exit_code != 0 and (self._ticket.encode.duration_s or not was_closed_cleanly):
            return run
        try:
            staging.publish(even_if_empty=not run.was_stopped)
        except OSError as error:
            failure = replace(run.result, exit_code=1, error=f"cannot put the video in place: {error}")
            return replace(run, result=failure)
        return replace(run, has_video=True)

    def _finish(self, run: Run) -> NoReturn:
        if self._writes_job_file and run.has_video:
            self._write_job_files(run)
        self._progress.finish()
        self._ticket.finish(run.result, as_cancelled=run.was_closed_by_reader)

    def _write_job_files(self, run: Run) -> None:
        attempts = self._ticket.launch.attempts
        record = {"id": self._ticket.job_id, "encoder": run.attempt.encoder, "detail": summarise(attempts)}
        ending = {"exit_code": run.result.exit_code, "attempts": list(map(asdict, attempts))}
        text = json.dumps(record | ending, indent=2)
        for file in self._asked.outputs:
            if endpoint_of(file) in (Endpoint.FILE, Endpoint.PIECES) and file.value("f") != "tee":
                try:
                    local_path(file).with_name(f"{local_path(file).name}.job.json").write_text(text + "\n")
                except OSError as error:
                    say(f"cannot write the job file {error.filename}: {error.strerror}")

    def _announce(self, command: Command) -> None:
        for failed in self._ticket.launch.attempts[-1:]:
            encoder = video_encoder(command.arguments) or "the CPU"
            next_step = f"encoding with {encoder}" if failed.blames_gpu else "trying once more"
            self._say(f"{explain(failed)}; {next_step}")
        if command.dropped:
            self._say(f"dropped for the CPU: {', '.join(command.dropped)}")

    def _say(self, message: str) -> None:
        levels = self._asked.values("v", "loglevel")
        if not levels or levels[-1].rpartition("+")[2] not in _SILENT_LEVELS:
            say(message)

    def _on_progress(self, encoded_s: float) -> None:
        if duration_s := self._ticket.encode.duration_s:
            progress = round(min(1, encoded_s / duration_s), 2)
            self._ticket.report_progress(progress)
            if self._show_progress:
                self._show_progress(progress)

    def _pass_stdout(self, chunk: bytes) -> None:
        self._has_written_stdout = True
        write_all(_STDOUT, chunk)
