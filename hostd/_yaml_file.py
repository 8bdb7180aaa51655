"""Reading a YAML or JSON file that a person wrote into a model, with errors that name the file, line, key and fix."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from hostd._validation import Key, Problem, problems
from hostd.errors import InvalidRequestError

_LARGEST_FILE_BYTES = 1024 * 1024
_LARGEST_EXPANDED_BYTES, _NODE_BYTES = 4 * _LARGEST_FILE_BYTES, 6

# What comes along with text from a web page or a chat. YAML's own error names neither, and often not even its line.
_PASTED = {
    r" *(-|[\w-]+:)?\xa0": "has a no-break space, as text from a web page may; type a plain space in its place",
    r"\ufeff?```": "is a Markdown fence, which came with the copied text; delete each line that begins with ```",
}

_Model = TypeVar("_Model", bound=BaseModel)


class Unquoted(str):
    """Text that YAML would have read as a number, a boolean or a date."""


def with_types(tree: Any) -> Any:
    """Read unquoted numbers and booleans as JSON would, for values that no model describes."""
    if isinstance(tree, dict):
        return {key: with_types(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [with_types(value) for value in tree]
    if isinstance(tree, Unquoted):
        with suppress(ValueError):
            return json.loads(tree.lower())
    return tree


class _UnsoundError(Exception):
    """Its text begins with the line's number."""


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        _check(node, {})  # before merges are made, which repeat keys on purpose
        return super().construct_document(node)


def _check(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """Return about how many bytes it comes to once its aliases are written out. A few can stand for billions."""
    if node not in sizes:
        if isinstance(node, yaml.ScalarNode):
            return _NODE_BYTES + len(node.value)
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes[node] = _NODE_BYTES + sum(_check(child, sizes) for child in children)
    if sizes[node] > _LARGEST_EXPANDED_BYTES:
        raise _UnsoundError(f"{node.start_mark.line + 1}: is too large once its aliases are written out; use fewer")
    return sizes[node]


def _check_keys(node: yaml.MappingNode) -> None:
    lines: dict[str, int] = {}
    for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
        name, line = key.value, key.start_mark.line + 1
        if name in lines:  # YAML would silently keep the last
            raise _UnsoundError(f"{line}: {name}: is also set on line {lines[name]}; keep one of them")
        lines[name] = line


# The model says what each value is. YAML's own guesses turn 22:30 into 1350, and a file named `no` into False.
for _guess in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_guess}", lambda _loader, node: Unquoted(node.value))


def read_model(path: Path, model: type[_Model], check: Callable[[_Model], Iterable[Problem]] | None = None) -> _Model:
    """`check` finds the mistakes that the model cannot. Validators get the file's `folder` as their context."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE_BYTES + 1)
        if len(content) > _LARGEST_FILE_BYTES:
            raise InvalidRequestError(f"{path}: is over 1 MiB, so it cannot be the right file; check the path")
        is_json = path.suffix.lower() == ".json"
        tree = json.loads(content) if is_json else yaml.load(content, _Loader)
        read = model.model_validate(tree or {}, context={"folder": path.absolute().parent})
        if not (found := list(check(read)) if check else []):
            return read
        message = _located(found, path, content)
    except OSError as error:
        message = f"{path}: {error.strerror}; check the path"
    except _UnsoundError as error:
        message = f"{path}:{error}"
    except yaml.MarkedYAMLError as error:
        message = f"{path}:{_syntax_mistake(error, content)}"
    except json.JSONDecodeError as error:
        message = (
            f"{path}:{error.lineno}: {error.msg}; JSON needs double quotes, and allows no trailing commas or comments"
        )
    except (yaml.YAMLError, UnicodeError):
        message = f"{path}: is not UTF-8 text; save it as UTF-8"
    except RecursionError:
        message = f"{path}: is nested too deeply to be the right file; check the path"
    except ValidationError as error:
        message = _located(problems(error), path, content)
    raise InvalidRequestError(message)


def _syntax_mistake(error: yaml.MarkedYAMLError, content: bytes) -> str:
    for number, text in enumerate(content.decode(errors="replace").split("\n"), start=1):
        for pattern, mistake in _PASTED.items():
            if re.match(pattern, text):
                return f"{number}: {mistake}"
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    fix = "write 'key: value' with a space after the colon, quote odd values, and use spaces, not tabs"
    if error.problem == "found unhashable key":
        fix = 'put quotes around a value that begins with a brace, as in "{{name}}"'
    return f"{line}: {error.problem}; {fix}"


def _located(found: list[Problem], path: Path, content: bytes) -> str:
    root = None
    with suppress(yaml.YAMLError):
        root = yaml.compose(content.expandtabs(), _Loader)  # JSON is YAML too, but for its tabs
    return "\n".join(f"{path}:{_line_of(key, root)}: {'.'.join(key) or 'the file'}: {what}" for key, what in found)


def _line_of(key: Key, node: yaml.Node | None) -> int:
    """Return the line of a key, or of the nearest one above it that the file has."""
    line = 1
    for part in key:
        if isinstance(node, yaml.MappingNode):
            children = {str(name.value): (name, value) for name, value in node.value}
        else:
            items = node.value if isinstance(node, yaml.SequenceNode) else []
            children = {str(index): (item, item) for index, item in enumerate(items)}
        if part in children:
            start, node = children[part]
            line = start.start_mark.line + 1
    return line
