"""The GGUF models among a repository's files, each under the tag by which llama.cpp and Ollama pick it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hostd.models.files import Tree, all_splits, unsplit_name

_TAG = re.compile(r"(?<![a-z\d])(UD-)?([IT]?Q\d(_[a-z\d]+)*|B?F16|FP?32|FP16|(MX|NV)FP4(_MOE)?)(?=[.-])", re.IGNORECASE)
_HELPERS = re.compile(r"imatrix|^(mtp|eagle3|dflash)-", re.IGNORECASE)  # calibration data, and draft models


@dataclass(frozen=True)
class Quantisation:
    tag: str
    files: list[str]  # with the projector, if the model sees images
    size_bytes: int


def is_projector(file: str | Path) -> bool:
    return "mmproj" in Path(file).name


def quantisations_among(files: Sequence[Path], tree: Tree) -> list[Quantisation]:
    """Return them from the smallest to the largest. One that lacks a part is left out, unless all do."""
    projector = [file for file in files if is_projector(file)][:1]
    candidates = [file for file in files if not is_projector(file)]
    models = [file for file in candidates if not _HELPERS.search(file.name)] or candidates
    choices = {file.with_name(unsplit_name(file)): file for file in models}
    tags = {whole: (found[-1][0] if (found := list(_TAG.finditer(whole.name))) else whole.stem) for whole in choices}
    uses = Counter(tags.values())

    def measured(whole: Path) -> Quantisation:
        parts = [*all_splits(choices[whole], tree), *projector]
        tag = tags[whole] if uses[tags[whole]] == 1 else whole.stem
        return Quantisation(tag, list(map(str, parts)), sum(map(tree.size_bytes, parts)))

    found_all = list(map(measured, choices))
    complete = [each for each in found_all if all(tree.size_bytes(Path(file)) for file in each.files)]
    return sorted(complete or found_all, key=lambda each: (each.size_bytes, each.tag))


def tagged(files: Iterable[Path], tag: str) -> Path | None:
    """Q4_K_M is not Q4_K_M_L, and F16 is not BF16, so a whole word goes before a part of one."""
    word = re.compile(rf"(?<![a-z\d]){re.escape(tag)}[.-]", re.IGNORECASE)
    return min(
        (file for file in files if tag.lower() in file.name.lower()),
        key=lambda file: (is_projector(file), not word.search(file.name), len(file.name), file.name),
        default=None,
    )
