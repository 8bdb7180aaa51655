"""Keeping a live channel on air."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from hostd.client.messages import say
from hostd.core.encodes import Cause, Mode
from hostd.runner.signals import signals_held
from hostd.video.arguments import Arguments, parse_arguments
from hostd.video.attempts.attempt import Hooks, Run, command_for, run_attempt, run_trial
from hostd.video.attempts.taps import write_all
from hostd.video.attempts.ticket import Ticket
from hostd.video.failures import explain
from hostd.video.secrets import Redactor
from hostd.video.translate import uses_nvidia, video_encoder

_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 30.0
_STEADY_AFTER_S = 60.0
_STALLED_AFTER_S = 30.0
_STDERR = 2


def stay_on_air(ticket: Ticket, words: list[str]) -> NoReturn:
    """Exit only when cancelled or signalled. After a signal, as at shutdown, the daemon starts the stream again."""
    asked = parse_arguments(["-nostdin", "-nostats", "-hide_banner", *words])
    pause_s = _FIRST_PAUSE_S
    while True:
        was_on_gpu = ticket.encode.is_on_gpu
        with signals_held():
            run = _start(ticket, asked)
            if run.was_stopped or run.result.error:
                ticket.note(run.attempt)
                ticket.finish(run.result)
        attempt = (
            run.attempt if run.attempt.cause else replace(run.attempt, cause=Cause.OTHER, detail="its input ended")
        )
        ticket.note(attempt)
        say(f"off air: {explain(attempt)}")

        switches_to_cpu = was_on_gpu and attempt.blames_gpu and ticket.encode.mode == Mode.AUTO
        wants_gpu = ticket.encode.mode != Mode.CPU and uses_nvidia(asked)
        ticket.try_again(on_gpu_without_daemon=wants_gpu and not switches_to_cpu)
        if (attempt.duration_s or 0) > _STEADY_AFTER_S:
            pause_s = _FIRST_PAUSE_S
        if not switches_to_cpu:
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


def _start(ticket: Ticket, asked: Arguments) -> Run:
    if ticket.encode.is_on_gpu:
        trial = run_trial(ticket.launch, asked)
        if trial.result.exit_code != 0 or trial.was_stopped:
            return trial
    command = command_for(asked, ticket.launch)
    if command.dropped:
        say(f"dropped for the CPU: {', '.join(command.dropped)}")
    air, log = _Air(ticket, video_encoder(command.arguments)), _RedactedLog(Redactor(asked.words()))
    run = run_attempt(ticket.launch, command, command.arguments, Hooks(log.write, air.note_progress, air.has_stalled))
    log.flush()
    if air.has_stalled() and run.attempt.cause == Cause.OTHER:
        return replace(run, attempt=replace(run.attempt, detail=f"it sent nothing for {_STALLED_AFTER_S:g}s"))
    return run


class _Air:
    """A stream is on air while its output advances. Until it first does, it may be waiting for its source."""

    def __init__(self, ticket: Ticket, encoder: str | None) -> None:
        self._ticket = ticket
        self._encoder = encoder
        self._encoded_s = 0.0
        self._advanced_at: float | None = None

    def note_progress(self, encoded_s: float) -> None:
        if encoded_s > self._encoded_s:
            if self._advanced_at is None:
                say(f"on air with {self._encoder or 'the default encoder'}")
            self._encoded_s, self._advanced_at = encoded_s, time.monotonic()
            self._ticket.report_progress(None, on_air=True)  # each time, so that a restarted daemon learns it too

    def has_stalled(self) -> bool:
        return self._advanced_at is not None and time.monotonic() - self._advanced_at > _STALLED_AFTER_S


class _RedactedLog:
    """Works on whole lines, because a key may be split between two reads."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._unfinished = b""

    def write(self, chunk: bytes) -> None:
        lines, newline, self._unfinished = (self._unfinished + chunk).replace(b"\r", b"\n").rpartition(b"\n")
        with suppress(OSError):  # a full disk must not take the channel off air
            write_all(_STDERR, os.fsencode(self._redactor.text(os.fsdecode(lines + newline))))

    def flush(self) -> None:
        if self._unfinished:
            self.write(b"\n")
