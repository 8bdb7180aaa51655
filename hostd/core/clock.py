"""The time, as something that is passed in."""

from typing import Protocol


class Clock(Protocol):
    """The `time` module is one. Tests pass a clock that they move themselves."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...
