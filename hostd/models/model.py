"""From what a user calls a model to its checked weights. Nothing is downloaded, and nothing is unpickled."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from hostd.errors import InvalidRequestError
from hostd.models.attention import Attention, attention_in_config, attention_in_gguf
from hostd.models.files import weight_files
from hostd.models.headers import Format, Header, read_header
from hostd.models.stores import locate

_HEADERS_AT_ONCE = 8  # on a NAS, each costs several round trips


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


def find_weights(query: ModelQuery) -> Weights:
    """Raises InvalidRequestError, naming the file, if the model is missing or damaged."""
    try:
        path = locate(query.model, Path(query.cwd), query.stores, query.volumes)
        files, notes = weight_files(path)
        with ThreadPoolExecutor(_HEADERS_AT_ONCE) as pool:
            headers = list(pool.map(read_header, _chosen(files, query.shards)))
    except OSError as error:
        fix = "give the path of a weights file or a model folder, and check that its download finished"
        where = error.filename or query.model
        raise InvalidRequestError(f"cannot read the model at {where}: {error.strerror}; {fix}") from None
    headers = list({header.inode: header for header in headers}.values())
    if unreadable := [str(header.path) for header in headers if not header.is_readable]:
        notes.append(f"hostd may not read {', '.join(unreadable)}, so cannot check it or read it ahead; try chmod a+r")
    return Weights(
        path=str(path),
        files=[str(header.path) for header in headers],
        size_bytes=sum(header.size_bytes for header in headers),
        format=headers[0].format,
        attention=_attention(path, headers),
        notes=notes,
    )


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


def _attention(path: Path, headers: list[Header]) -> Attention | None:
    if headers[0].format == "gguf":
        return attention_in_gguf(headers[0].metadata)
    return attention_in_config((path if path.is_dir() else path.parent) / "config.json")
