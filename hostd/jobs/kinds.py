"""The kinds of job that hostd knows."""

from typing import Any

from hostd.jobs.command import CommandKind
from hostd.jobs.kind import JobKind
from hostd.jobs.load import LoadKind
from hostd.jobs.render import RenderKind
from hostd.jobs.stream import StreamKind
from hostd.servers.comfyui.job import ImageKind

KINDS: dict[str, JobKind[Any]] = {
    "command": CommandKind(),
    "render": RenderKind(),
    "stream": StreamKind(),
    "image": ImageKind(),
    "load": LoadKind(),
}
