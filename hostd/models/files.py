"""The weight files of a model that a loader will read, in the order that it reads them."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from hostd.errors import InvalidRequestError

# A folder often holds the same weights in several formats, and loaders take the first that they find.
_FORMATS = ((".safetensors",), (".gguf",), (".bin", ".pt", ".pth", ".ckpt"))
WEIGHTS_SUFFIXES = tuple(suffix for suffixes in _FORMATS for suffix in suffixes)
_NOT_WEIGHTS = (".", "training_args", "optimizer", "scheduler", "scaler", "rng_state")
_USUAL_NAME = re.compile(r"(diffusion_)?(pytorch_)?model(-\d+-of-\d+)?\.\w+")
_SPLIT = re.compile(r"(.*)-\d{5}-of-(?!0{5})(\d{5})(\.\w+)")
_OLLAMA_WEIGHT_LAYERS = ("model", "projector", "adapter", "draft", "tensor")
_OLLAMA_MANIFEST_DEPTH = 3  # manifests/HOST/NAMESPACE/NAME/TAG


def weight_files(model: Path) -> tuple[list[Path], list[str]]:
    """Return the files of a weights file, a model folder or an Ollama manifest, and notes on any that were left out."""
    if model.is_dir():
        files = _in_model_folder(model)
    elif model.parts[-_OLLAMA_MANIFEST_DEPTH - 2 :][0] == "manifests" and not model.name.endswith(WEIGHTS_SUFFIXES):
        return _named_in(model, "an Ollama manifest", lambda manifest: _ollama_blobs(model, manifest)), []
    else:
        return _all_splits(model) if model.suffix == ".gguf" else [model], []
    if not files:
        raise InvalidRequestError(f"{model} holds no safetensors, GGUF or PyTorch weights; give the model's own folder")
    return _one_quantisation(files) if all(file.suffix == ".gguf" for file in files) else (files, [])


def _in_model_folder(folder: Path) -> list[Path]:
    """A diffusers pipeline keeps each part in a subfolder. Any other model's subfolders hold copies."""
    pipeline = folder / "model_index.json"
    if pipeline.exists():
        parts = _named_in(pipeline, "a diffusers index", lambda index: [folder / name for name in index])
    elif own := _in_folder(folder):
        return own
    else:
        parts = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    return [file for part in parts if part.is_dir() for file in _in_folder(part)] or _in_folder(folder)


def _in_folder(folder: Path) -> list[Path]:
    entries = sorted(each for each in folder.iterdir() if not each.name.startswith(_NOT_WEIGHTS))
    for suffixes in _FORMATS:
        files = [each for each in entries if each.suffix in suffixes]
        indexes = [each for each in entries if each.name.endswith(f"{suffixes[0]}.index.json")]
        # Some repositories keep the index of a format that was not downloaded.
        if indexes and (files or not any(each.suffix in WEIGHTS_SUFFIXES for each in entries)):
            index = next((each for each in indexes if each.name.startswith("model.")), indexes[0])
            shards = _named_in(index, "an index of shards", lambda at: [folder / f for f in at["weight_map"].values()])
            return _in_natural_order(shards)
        # Beside the usual names lie copies: `consolidated`, and variants such as `fp16`.
        if files := [each for each in files if _USUAL_NAME.fullmatch(each.name) and each.suffix != ".gguf"] or files:
            one_of_each = {_SPLIT.sub(r"\1\2", file.name): file for file in files}.values()
            return _in_natural_order([*files, *(split for file in one_of_each for split in _all_splits(file))])
    return []


def _one_quantisation(files: list[Path]) -> tuple[list[Path], list[str]]:
    projectors = [file for file in files if "mmproj" in file.name]
    choices = {tuple(_all_splits(file)) for file in files if file not in projectors}
    if len(choices) <= 1:
        return [file for choice in choices for file in choice] + projectors[:1], []
    largest = max(sorted(choices), key=lambda choice: sum(file.stat().st_size for file in choice))
    note = f"the folder holds {len(choices)} GGUF models, and this counts the largest, {largest[0].name}; name a file"
    return [*largest, *projectors[:1]], [note]


def _ollama_blobs(path: Path, manifest: Any) -> list[Path]:
    blobs = path.parents[_OLLAMA_MANIFEST_DEPTH + 1] / "blobs"
    layers = (each for each in manifest["layers"] if each["mediaType"].rpartition(".")[2] in _OLLAMA_WEIGHT_LAYERS)
    return [blobs / layer["digest"].replace(":", "-") for layer in layers]


def _named_in(listing: Path, kind: str, paths: Callable[[Any], list[Path]]) -> list[Path]:
    try:
        named = paths(json.loads(listing.read_bytes()))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InvalidRequestError(f"{listing} is not {kind}; download it again") from None
    if not named:
        raise InvalidRequestError(f"{listing} names no weights on this box; download the model again")
    return named


def _all_splits(file: Path) -> list[Path]:
    split = _SPLIT.fullmatch(file.name)
    if split is None:
        return [file]
    stem, count, suffix = split.groups()
    first = 0 if file.with_name(f"{stem}-00000-of-{count}{suffix}").exists() else 1  # a few models count from 0
    return [file.with_name(f"{stem}-{number:05}-of-{count}{suffix}") for number in range(first, int(count) + first)]


def _in_natural_order(files: Iterable[Path]) -> list[Path]:
    return sorted(set(files), key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))
