"""A recipe as an owner would paste it: a command line for a shell, and an entry for the config's `services`."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hostd import replies
from hostd.core.units import MIB
from hostd.models.files import unsplit_name
from hostd.models.model import Weights
from hostd.servers.protocol import Adapter, Recipe

_LONGEST_NAME = 48


def launch_of(
    recipe: Recipe, adapter: Adapter, weights: Weights, size_bytes: int, stores: Mapping[str, str]
) -> replies.ModelLaunch:
    entry: dict[str, Any] = {"command": recipe.command}
    # The daemon's environment is not the caller's, and a name is looked up where that says.
    is_by_name = weights.is_in_ollama or weights.name in recipe.command
    if env := {**(stores if is_by_name else {}), **recipe.env}:
        entry["env"] = env
    if not (weights.is_downloaded or adapter.share_option):  # there is nothing yet to work its size out from
        entry["memory"] = f"{math.ceil(size_bytes / MIB)}MiB"
    return replies.ModelLaunch(
        server=adapter.kind,
        # Alone, vLLM would listen on every address. In a service, hostd adds the address itself.
        command=[*recipe.command, *(["--host", "127.0.0.1"] if adapter.share_option else [])],
        env=recipe.env,
        size_bytes=size_bytes,
        service_name=adapter.kind if weights.is_in_ollama else _service_name(weights),
        service=entry | {"on_demand": True},
    )


def _service_name(weights: Weights) -> str:
    is_by_file = weights.format == "gguf" and not weights.name
    name = unsplit_name(Path(weights.files[0])) if is_by_file else Path(weights.name or weights.path).name
    words = re.findall(r"[a-z\d]+", re.sub(r"[-.]gguf\b|\.safetensors$", "", name.lower()))
    return "-".join(words)[:_LONGEST_NAME] or "model"
