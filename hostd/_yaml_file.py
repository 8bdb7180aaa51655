"""Reading a YAML or JSON file that a person wrote into a model, with errors that name the file, line, key and fix."""

import json
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from hostd._validation import problems
from hostd.errors import InvalidRequestError

_LARGEST_FILE_BYTES = 1024 * 1024

_Model = TypeVar("_Model", bound=BaseModel)


class _RepeatedKeyError(Exception):
    pass


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:  # YAML would silently keep the last
                raise _RepeatedKeyError(f"{line}: {name}: is also set on line {lines[name]}; keep one of them")
            lines[name] = line
        return super().construct_mapping(node, deep)


# The model says what each value is. YAML's own guesses turn 22:30 into 1350, and a file named `no` into False.
for _guess in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_guess}", lambda _loader, node: str(node.value))


def read_model(path: Path, model: type[_Model]) -> _Model:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE_BYTES + 1)
        if len(content) > _LARGEST_FILE_BYTES:
            raise InvalidRequestError(f"{path}: is over 1 MiB, so it cannot be the right file; check the path")
        is_json = path.suffix.lower() == ".json"
        return model.model_validate((json.loads(content) if is_json else yaml.load(content, _Loader)) or {})
    except OSError as error:
        message = f"{path}: {error.strerror}; check the path"
    except _RepeatedKeyError as error:
        message = f"{path}:{error}"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "write 'key: value' with a space after the colon, quote odd values, and use spaces, not tabs"
        message = f"{path}:{line}: {error.problem}; {fix}"
    except json.JSONDecodeError as error:
        message = (
            f"{path}:{error.lineno}: {error.msg}; JSON needs double quotes, and allows no trailing commas or comments"
        )
    except (yaml.YAMLError, UnicodeError):
        message = f"{path}: is not UTF-8 text; save it as UTF-8"
    except RecursionError:
        message = f"{path}: is nested too deeply to be the right file; check the path"
    except ValidationError as error:
        root = None
        with suppress(yaml.YAMLError):
            root = yaml.compose(content.expandtabs(), _Loader)  # JSON is YAML too, but for its tabs
        message = "\n".join(
            f"{path}:{_line_of(key, root)}: {'.'.join(key) or 'the file'}: {what}" for key, what in problems(error)
        )
    raise InvalidRequestError(message)


def _line_of(key: tuple[str, ...], node: yaml.Node | None) -> int:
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
