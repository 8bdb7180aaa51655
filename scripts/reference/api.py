"""The routes and their fields, from the OpenAPI document that a real daemon serves."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hostd._paths import StateDir
from hostd.client.transport import Transport
from hostd.errors import DaemonUnreachableError
from scripts.reference.markdown import code, document, table

Schema = dict[str, Any]

_START_LIMIT_S = 60
_ABOUT = (
    "[HTTP API](../api.md) says how to call these, and what the fields mean. `GET /openapi.json` adds each field's "
    "limits. An error is a [Problem](#problem)."
)


def page() -> str:
    served = _served_document()
    routes = [_route(method, path, each) for path, item in served["paths"].items() for method, each in item.items()]
    blocks = [
        _ABOUT,
        served["info"]["description"],
        "## Routes",
        table(("Route", "Does", "Takes", "Gives", "Who"), routes),
    ]
    blocks += ["## Objects", "A field in **bold** is always there in a reply, and required in a request."]
    for name, schema in sorted(served["components"]["schemas"].items()):
        blocks += [f"### {name}", "; ".join(_fields(schema)) or _type(schema)]
    return document("API reference", blocks)


def _served_document() -> Schema:
    with tempfile.TemporaryDirectory(prefix="hostd-") as folder:
        config = Path(folder, "config.yaml")
        config.write_text("listen: off\n")
        command = [sys.executable, "-m", "hostd", "serve", "--config", str(config)]
        with subprocess.Popen(command, env=os.environ | {"HOSTD_STATE_DIR": folder}, stderr=subprocess.PIPE) as daemon:
            try:
                deadline = time.monotonic() + _START_LIMIT_S
                while daemon.poll() is None and time.monotonic() < deadline:
                    try:
                        return dict(Transport(StateDir(Path(folder))).call("GET", "/openapi.json"))
                    except DaemonUnreachableError:
                        time.sleep(0.05)
            finally:
                daemon.terminate()
            raise SystemExit(f"the daemon did not start: {daemon.communicate()[1].decode()}")


def _route(method: str, path: str, operation: Schema) -> tuple[str, ...]:
    takes = [code(f"?{each['name']}") for each in operation["parameters"] if each["in"] == "query"]
    status, success = next(iter(operation["responses"].items()))
    return (
        code(f"{method.upper()} {path}"),
        operation["summary"],
        ", ".join([*takes, *_contents(operation.get("requestBody", {}))]),
        " ".join([status, *_contents(success)]),
        operation["description"],
    )


def _contents(body: Schema) -> list[str]:
    return [_type(each["schema"]) if each else code(media) for media, each in body.get("content", {}).items()]


def _fields(schema: Schema) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        label = f"**{code(name)}**" if name in schema.get("required", ()) else code(name)
        has_default = field.get("default") not in (None, [], {})
        yield f"{label} {_type(field)}" + (f", by default {code(json.dumps(field['default']))}" if has_default else "")


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(dict.fromkeys(map(_type, options)))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        return " or ".join(map(code, values))
    if schema.get("items"):
        return f"list of {_type(schema['items'])}"
    return str(schema.get("type", "any"))
