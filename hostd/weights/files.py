"""The weight files of a model, in the order that a loader reads them."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hostd.errors import InvalidRequestError

# A folder often holds the same weights in several formats, and loaders take the first that they find.
_FORMATS = (("*.safetensors",), ("*.gguf",), ("*.bin", "*.pt", "*.pth", "*.ckpt"))
_GGUF_SPLIT = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


@dataclass(frozen=True)
class Weights:
    files: list[Path]
    size_bytes: int


def find_weights(model: Path) -> Weights:
    """Return the weights at `model`: a file, or a folder with them in it or in its subfolders."""
    try:
        files = _in_model_folder(model) if model.is_dir() else _with_other_splits(model)
        size_bytes = sum(file.stat().st_size for file in files)
    except OSError as error:
        fix = "give the path of a weights file or a model folder, and check that its download finished"
        raise InvalidRequestError(f"cannot read the model at {error.filename}: {error.strerror}; {fix}") from None
    if not files:
        raise InvalidRequestError(f"{model} holds no safetensors, GGUF or PyTorch weights; give the model's own folder")
    return Weights(files, size_bytes)


def _in_model_folder(folder: Path) -> list[Path]:
    """A diffusers pipeline keeps each part in a subfolder. Any other model's subfolders hold copies."""
    own = _in_folder(folder)
    if own and not (folder / "model_index.json").exists():
        return own
    parts = sorted(each for each in folder.iterdir() if each.is_dir() and not each.name.startswith("."))
    return [file for part in parts for file in _in_folder(part)] or own


def _in_folder(folder: Path) -> list[Path]:
    if index := min(folder.glob("*.safetensors.index.json"), default=None):
        return _in_natural_order(folder / name for name in _shards_named_in(index))
    for patterns in _FORMATS:
        if files := [file for pattern in patterns for file in folder.glob(pattern)]:
            return _in_natural_order(files)
    return []


def _shards_named_in(index: Path) -> set[str]:
    try:
        return set(map(str, json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InvalidRequestError(f"{index} is not a safetensors index; download it again") from None


def _with_other_splits(file: Path) -> list[Path]:
    split = _GGUF_SPLIT.fullmatch(file.name)
    if split is None:
        return [file]
    stem, count = split.groups()
    return [file.with_name(f"{stem}-{number:05}-of-{count}.gguf") for number in range(1, int(count) + 1)]


def _in_natural_order(files: Iterable[Path]) -> list[Path]:
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))
