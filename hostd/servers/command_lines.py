"""Reading a server's command line."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath

from hostd.core.leases import ProcessId
from hostd.machine.processes import Process

_AWAITS_VALUE = re.compile(r"-(?!-(enable|disable|no|trust|enforce)[-_]|-headless|-grpc)[^=]*")


def as_process(command: Sequence[str]) -> Process:
    """Let an adapter read a command that is not running."""
    return Process(ProcessId("", 0, 0), 0, tuple(command))


def program_and_arguments(command: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """Look past a Python interpreter to its script or module, so that `grep vllm` is never taken for vLLM."""
    if not command:
        return "", ()
    if not PurePath(command[0]).name.startswith(("python", "pypy")):
        return command[0], command[1:]
    words = iter(enumerate(command[1:], start=2))
    for end, word in words:
        if word in ("-W", "-X"):
            next(words, None)
        elif word == "-c":
            break
        elif not word.startswith("-"):
            return word, command[end:]
    return "", ()


def program_name(program: str) -> str:
    """Nix keeps the real `vllm` as `.vllm-wrapped`, and uvx takes `vllm@latest`."""
    name = PurePath(program).name.partition("@")[0]
    return name[1:].rstrip("_").removesuffix("-wrapped") if name.startswith(".") else name


def positional(arguments: Sequence[str]) -> str | None:
    """Return the first word that is neither an option nor an option's value."""
    free = (word for before, word in pairwise(("", *arguments)) if not _AWAITS_VALUE.fullmatch(before))
    return next((word for word in free if not word.startswith("-")), None)


def fraction_among(candidates: Iterable[str | None]) -> float | None:
    for text in filter(None, candidates):
        with suppress(ValueError):
            if 0 < float(text) <= 1:
                return float(text)
    return None


def long_options(arguments: tuple[str, ...]) -> dict[str, str]:
    """Return the value after each `--name`, as argparse would: the last wins, and `_` is `-`."""
    options = {}
    for word, following in zip(arguments, (*arguments[1:], ""), strict=False):
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            options[name.replace("_", "-")] = value if has_value else following
    return options


def port_in(options: dict[str, str]) -> int | None:
    port = options.get("port", "")
    return int(port) if port.isdecimal() and len(port) <= 5 and int(port) < 65536 else None
