"""Running one command to its end, as its parent."""

import errno
import os
import resource
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from hostd.core.leases import ProcessId
from hostd.core.units import KIB
from hostd.machine import prctl, procfs
from hostd.runner.folder import JobFolder, Launch, Result
from hostd.runner.orphans import tag_this_process
from hostd.runner.signals import AWAITED, CANCEL, RELAYED, GroupWitness

_OOM_SCORE_ADJUSTMENT = 500  # if the kernel must kill, let it pick a job and not a bystander
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
_STOP_POLL_S = 0.05
_OVERDUE_POLL_S = 0.5

Streams = tuple[int | None, int | None, int | None]  # stdin, stdout and stderr; None for the wrapper's own


def this_process() -> ProcessId:
    process = procfs.identify(os.getpid())
    assert process
    return process


def original_environment() -> dict[str, str]:
    """Return the environment that this process was given. Python adds LC_CTYPE to `os.environ` in the C locale."""
    return {name: value for name, value in procfs.environment("self").items() if name}


def run_command(
    launch: Launch, streams: Streams = (None, None, None), is_overdue: Callable[[], bool] | None = None
) -> Result:
    """Run the command, passing signals on, until it exits or the job is cancelled. Call it within `signals_held`."""
    prctl.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if inherited as ignored, the exit status would be thrown away
    if signal.sigtimedwait({CANCEL}, 0):
        return Result(exit_code=None, was_cancelled=True, ended_at=time.time())
    with closing(GroupWitness()) as witness:
        try:
            child = _start(launch, streams)
        except OSError as error:
            return _failure_to_start(launch, error)
        received = _relay_signals(child, witness, is_overdue)
    if launch.lingers and child.result and child.result.exit_code == 0:
        _linger(child, received)
    if CANCEL in received or (launch.lingers and _has_children()):
        _stop_tree(child, launch.stop_timeout_s)
    assert child.result
    return replace(
        child.result,
        was_cancelled=CANCEL in received,
        was_signalled=bool(received & RELAYED),
        left_processes=CANCEL not in received and _has_children(),
    )


def await_go(folder: JobFolder) -> bool:
    """In a spawned wrapper, wait until the daemon has recorded this process. If it dies first, nothing may run."""
    prctl.set_name("hostd-job")
    if not os.read(0, 1):
        folder.write_result(this_process(), Result(exit_code=None, ended_at=time.time()))
        return False
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return True


def exit_like(result: Result) -> NoReturn:
    """End as the command did. A shell stops a loop only if its command really died of SIGINT."""
    if result.signal_number:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(result.signal_number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {result.signal_number})
        signal.raise_signal(result.signal_number)
    raise SystemExit(128 + signal.SIGTERM if result.exit_code is None else result.exit_code)


class _Child:
    def __init__(self, launch: Launch, streams: Streams) -> None:
        environment = original_environment() if launch.environment is None else launch.environment
        wrapper = this_process()
        self.result: Result | None = None
        self.latest_exit_code = 0  # its own, or an adopted orphan's
        self._process = subprocess.Popen(
            launch.command,
            cwd=launch.cwd,
            env=environment | launch.added_environment,
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            close_fds=False,  # the caller's own descriptors, as in `<(...)`, belong to the command
            preexec_fn=lambda: _prepare_child(wrapper, launch.niceness),
        )
        self.pid = self._process.pid

    def reap(self) -> None:
        """Collect every child that has exited, adopted orphans included."""
        with suppress(ChildProcessError):
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = ended
                code = os.waitstatus_to_exitcode(status)
                self.latest_exit_code = code if code >= 0 else 128 - code
                if pid == self.pid:
                    self._process.returncode = code
                    self.result = Result(
                        exit_code=self.latest_exit_code,
                        signal_number=-code if code < 0 else None,
                        largest_rss_bytes=usage.ru_maxrss * KIB,
                        ended_at=time.time(),
                    )


def _start(launch: Launch, streams: Streams) -> _Child:
    try:
        return _Child(launch, streams)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script with no #! line is a shell's to run.
    return _Child(replace(launch, command=["/bin/sh", "-c", 'exec "$0" "$@"', *launch.command]), streams)


def _has_children() -> bool:
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def _failure_to_start(launch: Launch, error: OSError) -> Result:
    program, folders = launch.command[0], os.get_exec_path(launch.environment)
    is_searched_for = "/" not in program and error.filename == program
    if is_searched_for and not any(os.path.lexists(Path(launch.cwd or "", each, program)) for each in folders):
        error = FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))  # a closed folder on PATH gives EACCES
    exit_code = _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    what = (
        f"enter the folder {launch.cwd}" if launch.cwd and error.filename == launch.cwd else f"run {launch.command[0]}"
    )
    return Result(exit_code, error=f"cannot {what}: {error.strerror}", ended_at=time.time())


def _prepare_child(wrapper: ProcessId, niceness: int) -> None:
    tag_this_process(wrapper)
    os.nice(niceness)
    prctl.die_with_parent()  # without its wrapper, a command would run on with no lease
    signal.pthread_sigmask(signal.SIG_UNBLOCK, AWAITED)
    score = Path("/proc/self/oom_score_adj")
    with suppress(OSError):
        score.write_text(str(max(int(score.read_text()), _OOM_SCORE_ADJUSTMENT)))


def _relay_signals(child: _Child, witness: GroupWitness, is_overdue: Callable[[], bool] | None) -> set[int]:
    """Return the signals that came before the command exited or the job was cancelled."""
    received: set[int] = set()
    while child.result is None and CANCEL not in received:
        arrived = signal.sigtimedwait(AWAITED, _OVERDUE_POLL_S) if is_overdue else signal.sigwaitinfo(AWAITED)
        if arrived is None:
            if is_overdue and is_overdue():
                _signal(child.pid, signal.SIGKILL)
            continue
        number = arrived.si_signo
        received.add(number)
        if number == signal.SIGCHLD:
            child.reap()
        elif number in RELAYED and not (witness.also_got(number) and os.getpgid(child.pid) == os.getpgrp()):
            _signal(child.pid, number)
    return received


def _linger(child: _Child, received: set[int]) -> None:
    """Wait for what the command left in the background. If the last of that fails, so has the command."""
    assert child.result
    while CANCEL not in received and _has_children():
        received.add(signal.sigwaitinfo(AWAITED).si_signo)
        child.reap()
        child.result = replace(child.result, exit_code=child.latest_exit_code)


def _stop_tree(child: _Child, grace_s: float) -> None:
    """Ask every descendant to stop, kill those that outlast the grace period, and return once none is left."""
    kill_at = time.monotonic() + grace_s
    for pid in procfs.descendants(os.getpid()):
        _signal(pid, signal.SIGTERM)
        _signal(pid, signal.SIGCONT)
    while (remaining := procfs.descendants(os.getpid())) or child.result is None:
        if time.monotonic() >= kill_at:
            for pid in remaining:
                _signal(pid, signal.SIGKILL)
        signal.sigtimedwait({signal.SIGCHLD}, _STOP_POLL_S)
        child.reap()


def _signal(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
