"""Formatting results for standard output."""

import json
from typing import Any

from hostd.core.units import format_size


def print_json(reply: Any) -> None:
    print(json.dumps(reply, indent=2))


def printable(text: str) -> str:
    """Escape what a terminal would act on, and the bytes of file names that are not text."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def with_gpu(memory_bytes: int | None, gpu_memory_bytes: int | None) -> str:
    return format_size(memory_bytes) + (f" + {format_size(gpu_memory_bytes)} GPU" if gpu_memory_bytes else "")
