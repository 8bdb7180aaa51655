"""Finding the kinds of server and of job by their files, so that a new kind is one new file and no other change."""

from importlib import import_module
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent


def declared(constant: str, *patterns: str) -> dict[str, Any]:
    """Return each `constant` that a module matching one of `patterns` defines, by its `kind`."""
    files = (file.relative_to(_PACKAGE) for pattern in patterns for file in _PACKAGE.glob(pattern))
    modules = (import_module(".".join(("hostd", *file.with_suffix("").parts))) for file in files)
    found = filter(None, (getattr(module, constant, None) for module in modules))
    return {each.kind: each for each in sorted(found, key=lambda each: each.kind)}
