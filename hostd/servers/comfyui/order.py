"""The files through which the daemon and an image job's process talk. Fields are only ever added, with defaults."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hostd.runner.folder import from_json

ORDER_FILE = "order.json"
REPLY_FILE = "reply.json"  # ComfyUI's answer to the prompt, for a gateway to pass on
REPORT_FILE = "report.json"


@dataclass(frozen=True)
class Order:
    url: str
    body: dict[str, Any]  # for POST /prompt
    output_folder: str | None = None  # None for a prompt from ComfyUI's own page, which shows progress and results
    api_key: str | None = None


@dataclass(frozen=True)
class Report:
    outputs: list[str] = field(default_factory=list)
    error: str | None = None
    ran_out_of_memory: bool = False
    was_interrupted: bool = False


def read_order(folder: Path) -> Order:
    return from_json(Order, json.loads((folder / ORDER_FILE).read_bytes()))


def read_report(folder: Path) -> Report | None:
    with suppress(OSError, ValueError):
        return from_json(Report, json.loads((folder / REPORT_FILE).read_bytes()))
    return None
