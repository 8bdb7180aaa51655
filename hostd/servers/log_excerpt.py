"""What to quote from the end of a failed server's log. Each function's words follow a mention of that log."""

import re
from collections.abc import Sequence

_LINES_QUOTED, _LINES_SEARCHED = 8, 16
_LONGEST_LINE = 300

# A server often goes on for several lines after the one that gives the cause, each saying only that it failed.
_CAUSE = re.compile(
    r"no such file or directory|permission denied|address already in use|\b\w+(?-i:Error|Exception): ", re.IGNORECASE
)


def cause_or_ending(log: Sequence[str]) -> str:
    """For a start that failed, the last line that gives a cause will do."""
    causes = [line for line in log[-_LINES_SEARCHED:] if _CAUSE.search(line)]
    return f", which says: {_shortened(causes[-1].strip())}" if causes else ending(log)


def ending(log: Sequence[str]) -> str:
    lines = [_shortened(line.strip()) for line in log[-_LINES_QUOTED:] if line.strip()]
    return f", which ends: {' | '.join(lines)}" if lines else ""


def _shortened(line: str) -> str:
    """Cut the middle, since a cause often follows a long path."""
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE // 2]}...{line[-_LONGEST_LINE // 2 :]}"
