"""Looking through what a server is launched in: a shell's `-c`, `docker run`, or a program such as `uv run`."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePath

from hostd.machine.containers.calls import EngineCall, engine_call

_LOGINS = ("su", "runuser")
_SHELLS = ("sh", "bash", "dash", "ash", "zsh", *_LOGINS)
_SEPARATORS = ";&|()<>\n"
_INITS = re.compile(r"^(\S*/)?(docker-init|podman-init|tini|dumb-init|catatonit|\S*entrypoint\S*)( -\S*)* ")
_SHELL = re.compile(r"(\S*/|-)?(ba|da|a|z|fi)?sh( (-[il]+|--login))*")
_IDLING = re.compile(
    rf"(\S*/)?(sleep (inf\w*|\d{{4,}}s?|\d+[hd])|tail -[fF] /dev/null|cat|ray start .*)|{_SHELL.pattern}"
)
_IDLING_SCRIPT = re.compile(r"trap .*|wait.*|echo.*|while (true|:|sleep \S+)|do (sleep \S+|:|true)|done")
_WORKPLACE = re.compile(
    rf"{_SHELL.pattern}|(\S*/)?(sshd|tmux|screen)\b.*|(\S+ )?\S*(jupyter|code-server)\S*( .*)?", re.I
)


def innermost(command: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield the simple commands that it comes down to."""
    for simple in _simple_commands(command):
        if call := _into_container(simple):
            yield from innermost(call.inner)
        else:
            yield simple


def container_call(command: Sequence[str]) -> EngineCall | None:
    """Return the `docker run` or `docker exec` in it. If there are several, the last is taken to start the server."""
    return next(filter(None, map(_into_container, reversed(list(_simple_commands(command))))), None)


def only_idles(command: Sequence[str]) -> bool:
    """Whether a container's first process is there to keep it open, for `docker exec` or for a person to type in."""
    lines = (_INITS.sub("", " ".join(each).removeprefix("exec ")) for each in _simple_commands(command))
    return bool(command) and all(_IDLING.fullmatch(each) or _IDLING_SCRIPT.fullmatch(each) for each in lines)


def takes_typed_commands(command: Sequence[str]) -> bool:
    """Whether its children are whatever a person has typed, as an interactive shell's or Jupyter's are."""
    return bool(_WORKPLACE.fullmatch(" ".join(command)))


def _into_container(command: Sequence[str]) -> EngineCall | None:
    call = engine_call(command)
    return call if call and call.verb in ("run", "exec") else None


def _simple_commands(command: Sequence[str]) -> Iterator[tuple[str, ...]]:
    script_at = None if _into_container(command) else _script_position(command)
    if script_at is None:
        yield tuple(command)
        return
    script = " ".join(command[script_at:]).replace("\\\n", " ")  # systemd shows a unit's script as separate words
    lexer = shlex.shlex(re.sub(r"(?m)(^| )#[^'\"\n]*$", "", script), posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        words = list(lexer)
    except ValueError:  # a quote is left open
        return
    for is_separator, simple in groupby(words, lambda word: bool(word) and not word.strip(_SEPARATORS)):
        if not is_separator:
            yield from _simple_commands(list(simple))


def _script_position(command: Sequence[str]) -> int | None:
    is_among_shell_options = False
    for at, word in enumerate(command):
        if is_among_shell_options and re.fullmatch(r"-[a-z]*c[a-z]*", word):
            return at + 1
        is_option = word.startswith("-") or word == "pipefail" or PurePath(command[0]).name in _LOGINS
        is_among_shell_options = PurePath(word).name in _SHELLS or (is_among_shell_options and is_option)
    return None
