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
DIFFUSION_WEIGHTS = "diffusion_pytorch_model"
_NOT_WEIGHTS = (".", "training_args", "optimizer", "scheduler", "scaler", "rng_state")
_USUAL_NAME = re.compile(r"(diffusion_)?(pytorch_)?model(-\d+-of-\d+)?\.\w+")
_SPLIT = re.compile(r"(.*)-\d{5}-of-(?!0{5})(\d{5})(\.\w+)")
_OLLAMA_WEIGHT_LAYERS = ("model", "projector", "adapter", "draft", "tensor")
_OLLAMA_MANIFEST_DEPTH = 3  # manifests/HOST/NAMESPACE/NAME/TAG


class Tree:
    """The files on this box. A subclass stands for a repository that has not been downloaded."""

    def entries(self, folder: Path) -> list[Path]:
        return sorted(folder.iterdir())

    def is_folder(self, path: Path) -> bool:
        return path.is_dir()

    def exists(self, path: Path) -> bool:
        return path.exists()

    def size_bytes(self, file: Path) -> int:
        """Return 0 for one that is missing."""
        return file.stat().st_size if file.exists() else 0

    def read(self, file: Path) -> bytes:
        return file.read_bytes()


def is_ollama_manifest(model: Path) -> bool:
    return model.parts[-_OLLAMA_MANIFEST_DEPTH - 2 :][0] == "manifests" and not model.name.endswith(WEIGHTS_SUFFIXES)


def weight_files(model: Path, tree: Tree) -> list[Path]:
    """Return the files of a weights file, a model folder or an Ollama manifest. They may be of several GGUF models."""
    if tree.is_folder(model):
        if files := _in_model_folder(model, tree):
            return files
        raise InvalidRequestError(f"{model} holds no safetensors, GGUF or PyTorch weights; give the model's own folder")
    if is_ollama_manifest(model):
        return _named_in(model, "an Ollama manifest", lambda manifest: _ollama_blobs(model, manifest), tree)
    return all_splits(model, tree) if model.suffix == ".gguf" else [model]


def all_splits(file: Path, tree: Tree) -> list[Path]:
    split = _SPLIT.fullmatch(file.name)
    if split is None:
        return [file]
    stem, count, suffix = split.groups()
    first = 0 if tree.exists(file.with_name(f"{stem}-00000-of-{count}{suffix}")) else 1  # a few models count from 0
    return [file.with_name(f"{stem}-{number:05}-of-{count}{suffix}") for number in range(first, int(count) + first)]


def unsplit_name(file: Path) -> str:
    return _SPLIT.sub(r"\1\3", file.name)


def _in_model_folder(folder: Path, tree: Tree) -> list[Path]:
    """A diffusion model keeps its parts in subfolders, or side by side. Any other model's subfolders hold copies."""
    pipeline = folder / "model_index.json"
    if tree.exists(pipeline):
        parts = _named_in(pipeline, "a diffusers index", lambda index: [folder / name for name in index], tree)
        return _in_folders(parts, tree) or _in_folder(folder, tree)
    own, subfolders = _in_folder(folder, tree), [each for each in tree.entries(folder) if each.name[0] != "."]
    if not own:
        return _in_folders(subfolders, tree)
    if own[0].name.startswith(DIFFUSION_WEIGHTS):  # its encoders and its VAE are in PyTorch's format
        others = (each for each in _entries(folder, tree) if each.suffix in _FORMATS[-1] and each not in own)
        return own + [each for each in others if not each.name.startswith((DIFFUSION_WEIGHTS, "pytorch_model"))]
    if own[0].suffix in _FORMATS[-1] and not _USUAL_NAME.fullmatch(own[0].name):  # these may be just those parts
        return own + [each for each in _in_folders(subfolders, tree) if each.name.startswith(DIFFUSION_WEIGHTS)]
    return own


def _in_folders(paths: Iterable[Path], tree: Tree) -> list[Path]:
    return [file for path in paths if tree.is_folder(path) for file in _in_folder(path, tree)]


def _entries(folder: Path, tree: Tree) -> list[Path]:
    return [each for each in tree.entries(folder) if not each.name.startswith(_NOT_WEIGHTS)]


def _in_folder(folder: Path, tree: Tree) -> list[Path]:
    entries = _entries(folder, tree)
    for suffixes in _FORMATS:
        files = [each for each in entries if each.suffix in suffixes]
        indexes = [each for each in entries if each.name.endswith(f"{suffixes[0]}.index.json")]
        # Some repositories keep the index of a format that was not downloaded.
        if indexes and (files or not any(each.suffix in WEIGHTS_SUFFIXES for each in entries)):
            index = next((each for each in indexes if each.name.startswith("model.")), indexes[0])
            shards = _named_in(
                index, "an index of shards", lambda at: [folder / name for name in {*at["weight_map"].values()}], tree
            )
            return _in_natural_order(shards)
        # Beside the usual names lie copies: `consolidated`, and variants such as `fp16`.
        if files := [each for each in files if _USUAL_NAME.fullmatch(each.name) and each.suffix != ".gguf"] or files:
            one_of_each = {_SPLIT.sub(r"\1\2", file.name): file for file in files}.values()
            return _in_natural_order([*files, *(split for file in one_of_each for split in all_splits(file, tree))])
    return []


def _ollama_blobs(path: Path, manifest: Any) -> list[Path]:
    blobs = path.parents[_OLLAMA_MANIFEST_DEPTH + 1] / "blobs"
    layers = (each for each in manifest["layers"] if each["mediaType"].rpartition(".")[2] in _OLLAMA_WEIGHT_LAYERS)
    return [blobs / layer["digest"].replace(":", "-") for layer in layers]


def _named_in(listing: Path, kind: str, paths: Callable[[Any], list[Path]], tree: Tree) -> list[Path]:
    content = tree.read(listing)
    try:
        named = paths(json.loads(content))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InvalidRequestError(f"{listing} is not {kind}; download it again") from None
    if not named:
        raise InvalidRequestError(f"{listing} names no weights on this box; download the model again")
    return named


def _in_natural_order(files: Iterable[Path]) -> list[Path]:
    return sorted(set(files), key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))
