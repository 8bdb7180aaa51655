"""From what a user calls a model to its checked weights. Nothing is downloaded, and nothing is unpickled."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from hostd.errors import InvalidRequestError
from hostd.models.attention.in_config import attention_in_config
from hostd.models.attention.in_gguf import attention_in_gguf
from hostd.models.attention.layout import Attention
from hostd.models.files import DIFFUSION_WEIGHTS, Tree, is_ollama_manifest, weight_files
from hostd.models.headers import Format, Header, read_header
from hostd.models.quantisations import Quantisation, quantisations_among
from hostd.models.stores import locate

_HEADERS_AT_ONCE = 8  # on a NAS, each costs several round trips
_CONFIGS = ("config.json", "params.json")  # the second is Mistral's own format
_DESCRIPTIONS = (*_CONFIGS, "model_index.json", "model.safetensors.index.json")


@dataclass(frozen=True)
class ModelQuery:
    model: str  # a path, a Hugging Face id or an Ollama name
    cwd: str = "/"
    shards: Sequence[str] = ()  # only these: positions from 1, or patterns for file names
    stores: dict[str, str] = field(default_factory=dict)  # such as HF_HOME, where it differs from the daemon's
    volumes: dict[str, str] = field(default_factory=dict)  # host paths by container path


@dataclass(frozen=True)
class Weights:
    path: str  # the model's file or folder, on the host
    files: list[str]  # in the order that a loader reads them
    size_bytes: int
    format: Format
    attention: Attention | None  # None if the model does not describe its own
    notes: list[str]  # what the owner should know
    float32_bytes: int = 0  # the part of its size that is stored in 32 bits
    name: str | None = None  # on Hugging Face or in Ollama, if that is how it was found
    is_downloaded: bool = True  # if not, `path` and `files` are Hugging Face's
    quantisations: list[Quantisation] = field(default_factory=list)  # all that it was chosen from
    has_own_code: bool = False  # which a server runs only if it is told to trust it

    @property
    def is_in_ollama(self) -> bool:
        return is_ollama_manifest(Path(self.path))

    def loaded_bytes(self, is_narrowed: bool | None) -> int:
        """Diffusion models are often stored in 32 bits, and are hardly ever loaded in more than 16."""
        if is_narrowed is None:
            is_narrowed = any(Path(file).name.startswith(DIFFUSION_WEIGHTS) for file in self.files)
        return self.size_bytes - self.float32_bytes // 2 * is_narrowed


def find_weights(query: ModelQuery) -> Weights:
    """Raises InvalidRequestError, naming the file, if the model is missing or damaged."""
    tree, notes = Tree(), []
    try:
        path = locate(query.model, Path(query.cwd), query.stores, query.volumes)
        if path.name in _DESCRIPTIONS and path.is_file():
            path = _folder_of(path, tree)
        files = weight_files(path, tree)
        is_choice = path.is_dir() and all(file.suffix == ".gguf" for file in files)
        if choices := quantisations_among(files, tree) if is_choice else []:
            files = list(map(Path, choices[-1].files))
        if len(choices) > 1:
            largest = files[0].name
            notes = [
                f"the folder holds {len(choices)} GGUF models, and this counts the largest, {largest}; name a file"
            ]
        weights = describe(path, files, query.shards, tree, read_header)
    except OSError as error:
        fix = "give the path of a weights file or a model folder, and check that its download finished"
        where = error.filename or query.model
        raise InvalidRequestError(f"cannot read the model at {where}: {error.strerror}; {fix}") from None
    is_named = weights.is_in_ollama or f"models--{query.model.partition(':')[0].replace('/', '--')}" in path.parts
    return replace(weights, notes=notes + weights.notes, name=query.model if is_named else None, quantisations=choices)


def describe(
    path: Path, files: list[Path], shards: Sequence[str], tree: Tree, header_of: Callable[[Path], Header]
) -> Weights:
    with ThreadPoolExecutor(_HEADERS_AT_ONCE) as pool:
        headers = list({header.identity: header for header in pool.map(header_of, _chosen(files, shards))}.values())
    is_gguf = headers[0].format == "gguf"
    config = None if is_gguf else _config(path if tree.is_folder(path) else path.parent, tree)
    unreadable = ", ".join(str(header.path) for header in headers if not header.is_readable)
    warning = f"hostd may not read {unreadable}, so cannot check it or read it ahead; try chmod a+r"
    return Weights(
        path=str(path),
        files=[str(header.path) for header in headers],
        size_bytes=sum(header.size_bytes for header in headers),
        format=headers[0].format,
        attention=attention_in_gguf(headers[0].metadata) if is_gguf else attention_in_config(config),
        notes=[warning] if unreadable else [],
        float32_bytes=sum(header.float32_bytes for header in headers),
        has_own_code=isinstance(config, dict) and "auto_map" in config,
    )


def _folder_of(description: Path, tree: Tree) -> Path:
    try:
        weight_files(description.parent, tree)
    except InvalidRequestError:
        fix = "give the model's folder, or its name on Hugging Face, such as org/name"
        raise InvalidRequestError(
            f"{description} only describes a model, and has no weights beside it; {fix}"
        ) from None
    return description.parent


def _chosen(files: list[Path], shards: Sequence[str]) -> list[Path]:
    wanted: set[Path] = set()
    for shard in shards:
        matches = {
            file
            for position, file in enumerate(files, start=1)
            if shard.lstrip("0") == str(position) or fnmatchcase(str(file), f"*/{shard}")
        }
        if not matches:
            fix = f"give a number from 1 to {len(files)}, or a name such as {files[0].name}"
            raise InvalidRequestError(f"the model has no shard {shard!r}; {fix}")
        wanted |= matches
    return [file for file in files if file in wanted or not shards]


def _config(folder: Path, tree: Tree) -> Any:
    for name in _CONFIGS:
        with suppress(OSError, ValueError, RecursionError):
            return json.loads(tree.read(folder / name))
    return None
