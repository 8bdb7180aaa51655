"""Placeholders such as `{{caption}}`, in the values of a job request."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from hostd._validation import Key

_PLACEHOLDER = re.compile(r"(?P<escape>\\)?(?P<braced>\{\{ *(?P<name>[A-Za-z_][\w-]*) *\}\})")


class Use(NamedTuple):
    """One placeholder, and the rest of the value that it is in."""

    name: str
    key: Key
    before: str
    after: str


def built_in_values() -> dict[str, str]:
    now = datetime.now()
    return {"today": f"{now:%Y-%m-%d}", "now": f"{now:%Y-%m-%d-%H%M%S}"}


def uses(template: object, key: Key = ()) -> Iterator[Use]:
    if isinstance(template, dict | list):
        for part, child in template.items() if isinstance(template, dict) else enumerate(template):
            yield from uses(child, (*key, str(part)))
    elif isinstance(template, str):
        for found in _PLACEHOLDER.finditer(template):
            if not found["escape"]:
                yield Use(found["name"], key, template[: found.start()], template[found.end() :])


def fill(template: Any, values: Mapping[str, str]) -> Any:
    """Return a copy with the values in place. A value stays inside one string, and is not searched for placeholders."""
    if isinstance(template, dict):
        return {key: fill(child, values) for key, child in template.items()}
    if isinstance(template, list):
        return [fill(child, values) for child in template]
    if not isinstance(template, str) or not _PLACEHOLDER.search(template):
        return template

    def replacement(found: re.Match[str]) -> str:
        return found["braced"] if found["escape"] else values[found["name"]]

    whole = _PLACEHOLDER.fullmatch(template)  # keeps a number's mark of being unquoted
    return replacement(whole) if whole else _PLACEHOLDER.sub(replacement, template)
