"""What a check or an experiment found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["ok", "info", "warning", "problem"]  # `info` judges nothing: it does not apply, or was not tested


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    message: str
    remedy: str | None = None
    quote: str | None = None  # text from the config or from another program. It may hold a secret, so no report has it
    figures: Mapping[str, float | None] = field(default_factory=dict)


Findings = list[tuple[str, Finding]]  # each with the name of its check


class NotTestedError(Exception):
    """Says why a test would be unsafe or pointless now."""
