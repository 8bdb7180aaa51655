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
_TOKENS = re.compile(r"(\d{1,9})([kK]?)")


def uses_direct_io(command: Sequence[str], *, is_unified: bool) -> bool:
    """Such a loader bypasses the page cache. Ollama's does on unified memory."""
    return (is_unified and _runs(command, "ollama")) or any(
        (option, value) in _DIRECT_IO or option in _DIRECT_IO_SWITCHES for option, value in _options(command)
    )


def context_in(command: Sequence[str]) -> int | None:
    names = (*_CONTEXT_OPTIONS, "-c") if _runs(command, "llama-") else _CONTEXT_OPTIONS
    for option, value in reversed(list(_options(command))):
        if option in names and (tokens := _TOKENS.fullmatch(value)):
            return int(tokens[1]) * {"": 1, "k": 1000, "K": 1024}[tokens[2]] or None
    return None


def _runs(command: Sequence[str], program_prefix: str) -> bool:
    return any(PurePath(word).name.startswith(program_prefix) for word in command[:1])


def _options(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    for word, following in zip(command, [*command[1:], ""], strict=False):
        option, has_value, value = word.partition("=")
        yield option.replace("_", "-"), value if has_value else following
