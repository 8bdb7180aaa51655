"""Reading llama-swap's text values: filling in macros, and splitting a command into words."""

import re
from collections.abc import Mapping

_MACRO = re.compile(r"\$\{((?:env\.)?[\w-]+)\}", re.ASCII)
_MOST_CHARACTERS = 100_000  # for all of one model's values
_DEEPEST = 50

_PIECE = re.compile(r"""(?P<gap>[ \t\n]+)|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|\\?(?P<plain>.)""", re.S)


class Macros:
    """One model's macros. A mistake raises ValueError, with the cause and the fix."""

    def __init__(self, defined: Mapping[str, object], environment: Mapping[str, str]) -> None:
        self._defined = defined
        self._environment = environment
        self._characters_left = _MOST_CHARACTERS
        self.variables_used: set[str] = set()

    def fill(self, text: str, *, keeps_unknown: bool = False, within: tuple[str, ...] = ()) -> str:
        # Counted before the work is done, since a few macros that each repeat the last can stand for gigabytes.
        self._characters_left -= len(text)
        if self._characters_left < 0 or len(within) > _DEEPEST:
            raise ValueError(
                f"grows past {_MOST_CHARACTERS:,} characters or {_DEEPEST} levels of macros; shorten it or its macros"
            )
        return _MACRO.sub(lambda found: self._value_of(found[1], keeps_unknown, within), text)

    def words(self, command: str) -> list[str]:
        """A comment may name a macro that does not exist, and a macro may hold comments, so they are dropped twice."""
        lines = _without_comments(self.fill("\n".join(_without_comments(command))))
        return _split("\n".join(re.sub(r"\\$", " ", line.strip()) if _continues(line) else line for line in lines))

    def _value_of(self, name: str, keeps_unknown: bool, within: tuple[str, ...]) -> str:
        if name.startswith("env."):
            variable = name.removeprefix("env.")
            if variable not in self._environment:
                raise ValueError(f"needs the environment variable {variable}; set it, and import again")
            self.variables_used.add(variable)
            return self._environment[variable]
        if name in within:
            raise ValueError(f"has macros in a loop, {' -> '.join((*within, name))}; take one of them out")
        if name not in self._defined:
            if keeps_unknown:
                return f"${{{name}}}"
            raise ValueError(f"uses ${{{name}}}, which is not defined; add it to macros")
        value = self._defined[name]
        if isinstance(value, dict | list | set):
            raise ValueError(f"uses ${{{name}}}, which is not text; put quotes around that macro's value")
        return self.fill("" if value is None else str(value), keeps_unknown=keeps_unknown, within=(*within, name))


def _without_comments(text: str) -> list[str]:
    return [line for line in text.split("\n") if not line.lstrip().startswith("#")]


def _continues(line: str) -> bool:
    return line.rstrip().endswith("\\")


def _split(line: str) -> list[str]:
    """Split as a POSIX shell does. Python's shlex would keep the backslash of "\\$", and llama-swap drops it."""
    words: list[str] = []
    is_in_word = False
    for piece in _PIECE.finditer(line):
        if piece[0] in ("'", '"'):
            raise ValueError(f"has a {piece[0]} that is never closed; close it")
        if not piece["gap"]:
            text = piece["single"] or piece["plain"] or re.sub(r'\\([$`"\\])', r"\1", piece["double"] or "")
            words.append(words.pop() + text if is_in_word else text)
        is_in_word = not piece["gap"]
    return words
