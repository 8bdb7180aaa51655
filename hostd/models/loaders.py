"""What a loader's command line says about how it will load."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

_DIRECT_IO = {
    ("--load-format", "fastsafetensors"),
    ("--load-format", "instanttensor"),
    ("--load-mode", "dio"),
}
_DIRECT_IO_SWITCHES = ("--direct-io", "-dio")
_CONTEXT_OPTIONS = ("--max-model-len", "--ctx-size", "--context-length")
_TOKENS = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([kKmM]?)")
_MULTIPLIERS = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}  # as vLLM reads them


def uses_direct_io(command: Sequence[str], *, is_unified: bool) -> bool:
    """Such a loader bypasses the page cache. Ollama's does on unified memory."""
    return (is_unified and _runs(command, "ollama")) or any(
        (option, value) in _DIRECT_IO or option in _DIRECT_IO_SWITCHES for option, value in _options(command)
    )


def context_in(command: Sequence[str]) -> int | None:
    names = (*_CONTEXT_OPTIONS, "-c") if _runs(command, "llama-") else _CONTEXT_OPTIONS
    for option, value in reversed(list(_options(command))):
        if option in names:
            return count_in(value)
    return None


def count_in(value: str | None) -> int | None:
    """Return None for 0 and for anything but a count, which servers take to mean "choose for me"."""
    count = _TOKENS.fullmatch(value or "")
    return (int(float(count[1]) * _MULTIPLIERS[count[2]]) or None) if count else None


def _runs(command: Sequence[str], program_prefix: str) -> bool:
    return any(PurePath(word).name.startswith(program_prefix) for word in command[:1])


def _options(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    for word, following in zip(command, [*command[1:], ""], strict=False):
        option, has_value, value = word.partition("=")
        yield option.replace("_", "-"), value if has_value else following
