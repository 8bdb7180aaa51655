"""What config.yaml says of each key, in its settings and in its commented-out examples alike."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_KEY_LINE = re.compile(r"(?P<indent> *)(?P<key>[a-z/~][\w./~-]*):(?P<value>(?: .*?)??)(?: +# (?P<comment>.*))?")


class Entry(NamedTuple):
    path: tuple[str, ...]
    value: str
    comment: str


def entries(text: str) -> Iterator[Entry]:
    """A key's comment is the lines just above it, and then the one on its own line."""
    parents: dict[int, str] = {}  # by indentation
    above: list[str] = []
    for line in text.splitlines():
        if found := _KEY_LINE.fullmatch(re.sub(r"^( *)# ", r"\1", line).rstrip()):
            indent = len(found["indent"])
            parents = {depth: key for depth, key in parents.items() if depth < indent} | {indent: found["key"]}
            yield Entry(
                tuple(parents.values()), found["value"].strip(), " ".join([*above, found["comment"] or ""]).strip()
            )
            above = []
        else:
            above = [*above, line.strip("# ")] if line.strip("# ") and line.lstrip().startswith("#") else []
