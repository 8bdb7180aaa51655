"""What a command really runs, behind its interpreter, launcher or container engine."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from hostd.machine.containers.calls import engine_call

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_SHELLS = ("sh", "bash", "dash", "zsh")
_INTERPRETERS = (*_SHELLS, "node", "bun", "ruby", "perl", "julia", "Rscript")
_LAUNCHERS = (
    *("env", "nice", "ionice", "nohup", "time", "timeout", "stdbuf", "sudo", "taskset", "numactl"),
    *("uv", "poetry", "pipenv", "pdm", "pixi", "conda", "mamba", "micromamba"),
    *("accelerate", "torchrun", "deepspeed", "mpirun"),
    *("torch.distributed.run", "torch.distributed.launch", "accelerate.commands.launch"),
)
_SCRIPT = re.compile(r"[^-=\s][^=]*\.(py|sh|js|mjs|ts|rb|pl|jl|R)")
_OPTIONS_WITH_VALUES = ("-W", "-X", "-o")
_INLINE_CODE = re.compile(r"-[a-zA-Z]*c|-e")
_SHELL_SEPARATORS = re.compile(r"&&|\|\||[;|\n]")
_SUBCOMMAND = re.compile(r"[a-z]+(-[a-z]+)*")
_MOST_WORDS = 200  # in which a script is looked for


def name_of(command: Sequence[str]) -> str:
    """`python train.py` is train.py. A container with no script goes by its image."""
    call = engine_call(command)
    image = call.target.partition("@")[0] if call and call.verb != "compose up" else ""
    return PurePath(_script_in(call.inner if call else command) or image or command[0]).name


def identity_of(command: Sequence[str]) -> list[str] | None:
    """Return what stays the same when only its arguments change, or None if that cannot be told."""
    if call := engine_call(command):
        has_own_command = bool(call.inner) and not call.inner[0].startswith("-")
        inner = identity_of(call.inner) if has_own_command else []
        return None if inner is None or call.verb == "compose up" else [call.target, *inner]
    program, script = command[0], _script_in(command)
    if script:
        return [program, script]
    if _is_interpreter(program):
        return next(([program, command[at + 1]] for at in range(len(command) - 1) if command[at] == "-c"), None)
    if PurePath(program).name in _LAUNCHERS:
        return None
    return [program, *filter(_SUBCOMMAND.fullmatch, command[1:2])]


def _script_in(command: Sequence[str]) -> str | None:
    """Return the script or Python module, if it has one."""
    program, *arguments = command[:_MOST_WORDS] or [""]
    if _is_interpreter(program):
        return _run_by(program, arguments)
    if PurePath(program).name in _LAUNCHERS:
        starts = (at for at, word in enumerate(arguments) if _is_interpreter(word) or _SCRIPT.fullmatch(word))
        return next((_script_in(arguments[at:]) for at in starts), None)
    return program if _SCRIPT.fullmatch(program) else None


def _run_by(interpreter: str, arguments: list[str]) -> str | None:
    is_shell = PurePath(interpreter).name in _SHELLS
    for at, word in enumerate(arguments):
        if _INLINE_CODE.fullmatch(word) and not (is_shell and word == "-e"):
            return _last_script_of(arguments[at + 1 : at + 2]) if is_shell else None
        if not word.startswith("-") and (at == 0 or arguments[at - 1] not in _OPTIONS_WITH_VALUES):
            return _script_in(arguments[at:]) if word in _LAUNCHERS else word
    return None


def _last_script_of(shell_code: list[str]) -> str | None:
    """The commands before the last one usually only prepare for it."""
    steps = _SHELL_SEPARATORS.split("".join(shell_code))[-_MOST_WORDS:]
    commands = ([word for word in step.split() if word != "exec" and "=" not in word] for step in reversed(steps))
    return next(filter(None, map(_script_in, commands)), None)


def _is_interpreter(program: str) -> bool:
    name = PurePath(program).name
    return name in _INTERPRETERS or bool(_PYTHON.fullmatch(name))
