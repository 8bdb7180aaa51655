"""A page of the manual as a list of steps, and whether output is what it shows. test_pages.py gives the conventions."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]

_COMMENT = re.compile(r"<!-- (file|output of|not run|meanwhile): (.+?) -->", re.DOTALL)
# A command goes on past a backslash, and through a here-document.
_COMMAND = re.compile(r"^\$ (.*<<'?(\w+)'?\n(?:.*\n)*?\2|(?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)

_DAY = r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun) (?=\d)|\b\d\d (Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b"
_ID = r"\b[0-9a-f]{12,}\b"
_AMOUNT = r"just now|(under )?(\d+([.,:]\d+)*( ?[KMGT]i?B\b| B\b|(ms|[smhd])(?![a-z]))?)+( ago)?"
_BAR = r"[█▓▒░─·][█▓▒░─·>|]+"


class Step(NamedTuple):
    action: str  # a comment's key, or else the block's language
    argument: str  # the rest of that comment
    language: str
    text: str
    line: int  # of the opening fence, from 1


class Exchange(NamedTuple):
    command: str
    output: str


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def steps_of(page):
    steps, said = [], None
    for token in tokens_of(page):
        if token.type == "fence":
            steps.append(Step(*(said or (token.info, "")), token.info, token.content, token.map[0] + 1))
        said = None
        if token.type == "html_block" and (comment := _COMMENT.match(token.content.strip())):
            if comment[1] == "meanwhile":
                steps.append(Step("sh", "", "sh", comment[2], token.map[0] + 1))
            else:
                said = comment.groups()
    return steps


def exchanges_in(console):
    return [Exchange(found[1], found[3]) for found in _COMMAND.finditer(console)]


def shows(shown, real):
    pattern = "".join(
        r"(.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n" for line in _gist(shown)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in _gist(real))))


def _gist(output):
    plain = re.sub(f"{_ID}|{_AMOUNT}|{_BAR}", "0", re.sub(_DAY, "", output))
    return [" ".join(line.split()).replace("~ ", "~") for line in plain.splitlines() if line.strip()]


def paste(page, step, text):
    """Replace a block's text. The blocks below it move, so go from the last to the first."""
    lines = page.read_text().splitlines(keepends=True)
    indent = lines[step.line - 1].partition("`")[0]
    block = [indent + line if line.strip() else line for line in text.splitlines(keepends=True)]
    lines[step.line : step.line + step.text.count("\n")] = block
    page.write_text("".join(lines))
