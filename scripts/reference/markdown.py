"""The little Markdown that the pages need."""

from collections.abc import Iterable, Sequence

_MADE_BY = "<!-- Made by scripts/make-reference. Change the code, and run it again. -->"


def document(title: str, blocks: Iterable[str]) -> str:
    return "\n\n".join([f"# {title}", _MADE_BY, *filter(None, blocks)]) + "\n"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """With no rows there is no table."""
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]) if lines[1:] else ""


def code(text: object) -> str:
    return f"`{text}`" if text != "" else ""
