"""Where on the host a model is: at a path, behind a container's volume, or in Hugging Face's or Ollama's store."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hostd.errors import InvalidRequestError
from hostd.models.files import WEIGHTS_SUFFIXES

STORE_VARIABLES = ("HF_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "OLLAMA_MODELS")

_NAME = re.compile(r"((?:\w[\w.-]*/){0,2}\w[\w.-]*)(?::(\w[\w.-]*))?")
_HUB_ID = re.compile(r"(?:(?:https://)?(?:hf|huggingface)\.co/)?(\w[\w-]*/\w[\w.-]*)(?::(\w[\w.-]*))?")
_HUB_SETTING = re.compile(
    r"HF_(TOKEN(_PATH)?|ENDPOINT|HUB_OFFLINE|HUB_DISABLE_IMPLICIT_TOKEN)|HUGGING_FACE_HUB_TOKEN|TRANSFORMERS_OFFLINE"
    r"|SSL_CERT_(FILE|DIR)|(?i:(https?|all|no)_proxy)"
)
_OLLAMA_NAMESPACE = ("registry.ollama.ai", "library")
_OLLAMA_SERVICE_STORE = Path("/usr/share/ollama/.ollama/models")


def stores_in(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: environment[name] for name in STORE_VARIABLES if environment.get(name)}


def hub_settings_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that say how Hugging Face is reached, and as whom."""
    return {name: value for name, value in environment.items() if _HUB_SETTING.fullmatch(name)}


def hub_id(model: str) -> tuple[str, str | None] | None:
    """Return the repository and the quantisation, if it may be on Hugging Face. A file's name is never sent there."""
    named = _HUB_ID.fullmatch(model)
    return (named[1], named[2]) if named and not model.endswith((*WEIGHTS_SUFFIXES, ".json")) else None


def locate(model: str, cwd: Path, stores: Mapping[str, str], volumes: Mapping[str, str]) -> Path:
    """Return a file, a folder or an Ollama manifest. A path goes before a name."""
    volumes = {inside: str(cwd / os.path.expanduser(outside)) for inside, outside in volumes.items()}  # noqa: PTH111
    path = _on_host(Path(model), volumes) or cwd / os.path.expanduser(model)  # noqa: PTH111 (Path's raises on ~typo)
    named = _NAME.fullmatch(model)
    if named is None or os.path.lexists(path):
        return path
    name, tag = named.groups()
    variables = stores_in(os.environ) | dict(stores)
    hub_caches, ollama_stores = list(_hub_caches(variables, volumes)), list(_ollama_stores(variables, volumes))
    if found := _in_ollama(name, tag, ollama_stores) or _in_hub_cache(name, tag, hub_caches):
        return found
    raise InvalidRequestError(
        f"there is no model {model!r}: it is not at {path}, in the Hugging Face cache at {hub_caches[-1]} or in "
        f"Ollama's store at {ollama_stores[0]}; hostd downloads nothing, so check the name or download it first"
    )


def own_hub_cache() -> Path:
    """Return where Hugging Face's libraries keep models for the user who runs hostd."""
    return next(_hub_caches(stores_in(os.environ), {}))


def ollama_models(stores: Mapping[str, str]) -> list[str]:
    """Return the names in the store that an Ollama run by this user would use."""
    manifests, names = next(_ollama_stores(stores_in(os.environ) | dict(stores), {})) / "manifests", []
    for manifest in sorted(manifests.glob("*/*/*/*")):
        *parts, tag = manifest.relative_to(manifests).parts
        for implied in _OLLAMA_NAMESPACE:
            if parts[0] != implied:
                break
            del parts[0]
        names.append(f"{'/'.join(parts)}:{tag}")
    return names


def _on_host(path: Path, volumes: Mapping[str, str]) -> Path | None:
    inside = max((each for each in volumes if path.is_relative_to(each)), key=len, default=None)
    return None if inside is None else Path(volumes[inside], path.relative_to(inside))


def _hub_caches(variables: Mapping[str, str], volumes: Mapping[str, str]) -> Iterator[Path]:
    if in_container := _on_host(Path("/root/.cache/huggingface/hub"), volumes):
        yield in_container
    home = variables.get("HF_HOME") or Path(variables.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
    yield Path(variables.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()


def _ollama_stores(variables: Mapping[str, str], volumes: Mapping[str, str]) -> Iterator[Path]:
    if in_container := _on_host(Path("/root/.ollama/models"), volumes):
        yield in_container
    yield Path(variables.get("OLLAMA_MODELS", "~/.ollama/models")).expanduser()
    yield _OLLAMA_SERVICE_STORE


def _in_ollama(name: str, tag: str | None, stores: list[Path]) -> Path | None:
    parts = name.split("/")
    manifests = (
        Path(store, "manifests", *_OLLAMA_NAMESPACE[: 3 - len(parts)], name, tag or "latest") for store in stores
    )
    return next(filter(os.path.isfile, manifests), None)


def _in_hub_cache(name: str, quantisation: str | None, caches: list[Path]) -> Path | None:
    """huggingface_hub's own look-up refuses a snapshot that lacks any file, and servers fetch only those they need."""
    from hostd.models.quantisations import tagged  # every command imports this module, and few come here

    for cache in caches:
        repository = cache / "--".join(["models", *name.split("/")])
        with suppress(FileNotFoundError, ValueError):  # it is not there
            snapshots, main = repository / "snapshots", repository / "refs/main"
            newest = max(snapshots.iterdir(), key=lambda each: each.stat().st_mtime)  # a pinned download has no ref
            snapshot = snapshots / main.read_text().strip() if main.exists() else newest
            if found := tagged(snapshot.rglob("*.gguf"), quantisation) if quantisation else snapshot:
                return found
    return None
