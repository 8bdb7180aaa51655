"""What to quote from the end of a failed server's log."""

import re
from collections.abc import Sequence

EXCERPT_LINES = 8
_LONGEST_LINE = 300

# A server often goes on for several lines after the one that gives the cause, each saying only that it failed.
_CAUSE = re.compile(
    r"no such file or directory|permission denied|address already in use|\b\w+(?-i:Error|Exception): ", re.IGNORECASE
)


def excerpt(last_lines: Sequence[str]) -> str:
    """Return the words that follow a mention of the log: the last line that gives a cause, or else all of them."""
    lines = [line.strip() for line in last_lines if line.strip()]
    if causes := [line for line in lines if _CAUSE.search(line)]:
        return f", which says: {_shortened(causes[-1])}"
    return f", which ends: {' | '.join(map(_shortened, lines))}" if lines else ""


def _shortened(line: str) -> str:
    """Cut the middle, since a cause often follows a long path."""
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE // 2]}...{line[-_LONGEST_LINE // 2 :]}"
