"""A workflow in ComfyUI's API format: checking it, changing its inputs, and what it says of its own size."""

import copy
import difflib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hostd.core.units import MIB
from hostd.errors import InvalidRequestError
from hostd.servers.comfyui.links import Links, is_link

Workflow = dict[str, dict[str, Any]]

_LARGEST_FILE_BYTES = 3 * MIB
_EXPORT = "in ComfyUI, choose Workflow (or File) > Export (API), and give that file"
_MODEL_SUFFIXES = (".safetensors", ".sft", ".gguf", ".ckpt", ".pt", ".pth", ".bin", ".onnx")
_FRAME_COUNTS = ("length", "num_frames", "video_frames", "frames_number")
_SIZE_INPUTS = ("width", "height", "batch_size", *_FRAME_COUNTS, "scale_by", "megapixels", "weight_dtype")
# For a link whose number shows only when the workflow runs, as the size of a loaded picture does.
_USUAL = {"width": 1024, "height": 1024, **dict.fromkeys(_FRAME_COUNTS, 81)}
_DEEPEST_NESTING = 3


@dataclass(frozen=True)
class Canvas:
    """What one node makes at once."""

    width: int
    height: int
    frames: int
    batch_size: int

    @property
    def pixels(self) -> int:
        """A video model packs four frames into one."""
        return self.width * self.height * self.batch_size * (self.frames // 4 + 1)


def read_workflow(path: Path) -> Workflow:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE_BYTES + 1)
        if content.startswith(b"\x89PNG"):
            raise InvalidRequestError(f"{path} is an image, not a workflow; open it, then, {_EXPORT}")
        if len(content) > _LARGEST_FILE_BYTES:
            raise InvalidRequestError(f"{path} is over 3 MiB, so it cannot be a workflow; check the path")
        return checked(json.loads(content), str(path))
    except OSError as error:
        raise InvalidRequestError(f"{path}: {error.strerror}; check the path") from None
    except json.JSONDecodeError as error:
        raise InvalidRequestError(f"{path}:{error.lineno}: is not JSON ({error.msg}); {_EXPORT}") from None
    except (ValueError, RecursionError):
        raise InvalidRequestError(f"{path} is not UTF-8 JSON; {_EXPORT}") from None


def checked(given: object, source: str = "the workflow") -> Workflow:
    if isinstance(given, dict) and isinstance(given.get("nodes"), list):
        raise InvalidRequestError(f"{source} is saved in the editor's format, which ComfyUI cannot run; {_EXPORT}")
    if isinstance(given, dict) and isinstance(given.get("prompt"), dict) and "class_type" not in given["prompt"]:
        given = given["prompt"]  # a whole request, as scripts keep it
    if not (isinstance(given, dict) and given):
        raise InvalidRequestError(f"{source} holds no nodes; {_EXPORT}")
    for name, node in given.items():
        if not (isinstance(node, dict) and "class_type" in node and isinstance(node.get("inputs", {}), dict)):
            raise InvalidRequestError(f"{source}: {name!r} is not a node with class_type and inputs; {_EXPORT}")
    return given


def with_changes(workflow: Workflow, changes: Mapping[str, Any]) -> Workflow:
    """Each key is NODE.INPUT, where NODE is an id or a title. Text is read as the type of the value it replaces."""
    changed = copy.deepcopy(workflow)
    for key, value in changes.items():
        inputs, name = _find_input(changed, key)
        inputs[name] = _as_type_of(inputs[name], value, key)
    return changed


def model_names(workflow: Workflow, *, nested: bool = True) -> dict[str, str]:
    """Return each model file that it names, with the input that names it."""
    return {
        value: name
        for outer in _inputs(workflow)
        for name, value in _flattened(*outer, _DEEPEST_NESTING if nested else 0)
        if isinstance(value, str) and value.lower().endswith(_MODEL_SUFFIXES) and name not in ("text", "prompt")
    }


def canvases(workflow: Workflow) -> list[Canvas]:
    """A text encoder makes none: the width and height of SDXL's are hints to the model."""
    links = Links(workflow)

    def canvas(inputs: Mapping[str, Any]) -> Canvas:
        width, height, batch_size = (_count(inputs, name, links) for name in ("width", "height", "batch_size"))
        return Canvas(width, height, max(1, *(_count(inputs, name, links) for name in _FRAME_COUNTS)), batch_size or 1)

    return [canvas(node.get("inputs", {})) for node in workflow.values() if "TextEncode" not in str(node["class_type"])]


def pixels(workflow: Workflow) -> int:
    """Return the most that any node makes at once."""
    return max((each.pixels for each in canvases(workflow)), default=0)


def steps(workflow: Workflow) -> int:
    links = Links(workflow)
    return sum(_count(node.get("inputs", {}), "steps", links) for node in workflow.values()) or 1


def shape(workflow: Workflow) -> object:
    """Return what decides its memory, which its seeds and its words do not."""
    nodes, links = sorted(str(node["class_type"]) for node in workflow.values()), Links(workflow)
    sizes = sorted(
        f"{name}={links.number(value, name) if is_link(value) else value}"
        for name, value in _inputs(workflow)
        if name in _SIZE_INPUTS
    )
    return [nodes, sorted(model_names(workflow)), sizes]


def _inputs(workflow: Workflow) -> Iterator[tuple[str, Any]]:
    return (each for node in workflow.values() for each in node.get("inputs", {}).items())


def _flattened(name: str, value: object, depth: int) -> Iterator[tuple[str, object]]:
    """A node that stacks LoRAs keeps each in an object of its own, with a switch: {"on": true, "lora": NAME}."""
    if not (depth and isinstance(value, dict | list)):
        yield name, value
    elif isinstance(value, list) or False not in (value.get("on"), value.get("active"), value.get("enabled")):
        for inner in value if isinstance(value, list) else value.values():
            yield from _flattened("lora_name" if "lora" in name.lower() else name, inner, depth - 1)


def _count(inputs: Mapping[str, Any], name: str, links: Links) -> int:
    value = inputs.get(name)
    return round(links.number(value, name) or (_USUAL.get(name, 0) if is_link(value) else 0))


def _find_input(workflow: Workflow, key: str) -> tuple[dict[str, Any], str]:
    by_key: dict[str, list[tuple[dict[str, Any], str]]] = {}
    for node_id, node in workflow.items():
        title = node["_meta"].get("title") if isinstance(node.get("_meta"), dict) else None
        for known_as in filter(None, {node_id, str(title or "")}):
            for name in node.get("inputs", {}):
                by_key.setdefault(f"{known_as}.{name}", []).append((node["inputs"], name))
    found = by_key.get(key, [])
    if len(found) > 1:
        raise InvalidRequestError(f"{key}: {len(found)} nodes have that title; name the node by its id")
    if not found:
        close = difflib.get_close_matches(key[:100], by_key, n=3, cutoff=0.3)
        fix = f"did you mean {' or '.join(close)}?" if close else "write NODE.INPUT, such as 6.text"
        raise InvalidRequestError(f"{key}: the workflow has no such input; {fix}")
    return found[0]


def _as_type_of(present: object, value: Any, key: str) -> Any:
    if isinstance(present, str):
        return value if isinstance(value, str) else json.dumps(value)
    with suppress(ValueError, RecursionError):
        parsed = json.loads(value.lower() if isinstance(present, bool) else value) if isinstance(value, str) else value
        if _kind(parsed) == _kind(present):
            return parsed
    raise InvalidRequestError(f"{key}: should be {_kind(present)}, as {json.dumps(present)[:40]} is")


def _kind(value: object) -> str:
    if isinstance(value, bool):
        return "true or false"
    return "a number" if isinstance(value, int | float) else "a link to a node" if isinstance(value, list) else "JSON"
