"""The number that reaches a node's input through links, as far as it shows without running the workflow."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

_DEEPEST = 30
_LONGEST_EXPRESSION = 200
_CONSTANTS = ("value", "int", "number", "float")  # the input of a node that only holds a number
_PASSED_ON = re.compile(r"images?|video|pixels|samples|latent|on_(true|false)|(any|input)_?\d*")
_SIZE_IN_WORDS = re.compile(r"(\d{3,5})\s*[x\u00d7*]\s*(\d{3,5})")
_OPERATIONS: dict[object, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    **{each.__name__: each for each in (min, max, int, math.floor, math.ceil)},
    "round": lambda number, digits=0: round(float(number), digits),  # an int can take hours, at minus 10**9 digits
}


def is_link(value: object) -> bool:
    """A link is written [node's id, number of its output]."""
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str | int) and isinstance(value[1], int)


class Links:
    def __init__(self, nodes: Mapping[str, Mapping[str, Any]]) -> None:
        self._nodes = nodes
        self._given: dict[tuple[str, str], float | None] = {}

    def number(self, value: Any, name: str, depth: int = 0) -> float | None:
        """Return what an input holds or is linked to. Its `name` picks among a source's outputs."""
        if not is_link(value):
            with suppress(TypeError, ValueError, OverflowError):
                return float(value) if 0 <= float(value) < 2**31 else None
            return None
        key = (str(value[0]), name)
        if key not in self._given and key[0] in self._nodes and depth < _DEEPEST:
            self._given[key] = None  # what a loop of links finds
            self._given[key] = self._output(self._nodes[key[0]].get("inputs", {}), name, depth + 1)
        return self._given.get(key)

    def _output(self, inputs: Mapping[str, Any], name: str, depth: int) -> float | None:
        """Custom nodes are many, so they are told apart by their inputs and not by their class."""
        for expression in (inputs.get("expression"), inputs.get("value")):
            if isinstance(expression, str) and self.number(expression, name) is None:
                return self._calculated(expression, inputs, name, depth)
        if name in ("width", "height"):
            for size in filter(
                None, (_SIZE_IN_WORDS.search(each) for each in inputs.values() if isinstance(each, str))
            ):
                return float(size[1 if name == "width" else 2])
            if megapixels := self.number(inputs.get("megapixels"), "megapixels", depth):
                return math.sqrt(megapixels) * 1024
        for key, value in inputs.items():
            if key.lower() in (name, *_CONSTANTS) and (number := self.number(value, name, depth)):
                return number
        # A switch may pass on any of its inputs, and a node that measures a picture gives that picture's size.
        sources = (value for key, value in inputs.items() if _PASSED_ON.fullmatch(key))
        return max(filter(None, (self.number(each, name, depth) for each in sources)), default=None)

    def _calculated(self, expression: str, inputs: Mapping[str, Any], name: str, depth: int) -> float | None:
        """A maths node holds an expression such as `a * b + 1` over its other inputs."""

        def value_of(part: ast.expr) -> float:
            match part:
                case ast.Constant(value=int() | float() as constant):
                    return constant
                case ast.Name(id=variable):
                    number = self.number(inputs.get(variable, inputs.get(f"values.{variable}")), name, depth)
                    if number is not None:
                        return number
                case ast.BinOp(left=left, op=operation, right=right):
                    return _OPERATIONS[type(operation)](value_of(left), value_of(right))
                case ast.Call(func=ast.Name(id=function), args=arguments):
                    return _OPERATIONS[function](*map(value_of, arguments))
            raise ValueError(expression)

        if len(expression) <= _LONGEST_EXPRESSION:
            with suppress(SyntaxError, ValueError, TypeError, KeyError, ArithmeticError, RecursionError):
                return self.number(value_of(ast.parse(expression.strip(), mode="eval").body), name)
        return None
