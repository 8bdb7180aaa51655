"""Passing on the caller's `-progress` so that it reports the end once, and only when the video is in place."""

import re
from contextlib import suppress

from hostd.video.arguments import Arguments
from hostd.video.attempts.taps import write_all

_DESCRIPTOR = re.compile(r"-|pipe:(\d*)")
_CONTINUE = b"progress=continue\n"


class ProgressRelay:
    """Does nothing for a `-progress` that goes to a file or a URL, which ffmpeg then writes itself."""

    def __init__(self, arguments: Arguments) -> None:
        targets = arguments.values("progress")
        named = _DESCRIPTOR.fullmatch(targets[-1]) if targets else None
        self._descriptor = int(named[1] or 1) if named else None
        self._held = b""

    def take_over(self, arguments: Arguments) -> Arguments:
        """Return the arguments for a new attempt, less the option that this stands in for."""
        self._held = b""
        if self._descriptor is None:
            return arguments
        return arguments.with_options(lambda options: (option for option in options if option.name != "progress"))

    def receive(self, report: bytes) -> None:
        passed, mark, self._held = (self._held + report).rpartition(_CONTINUE)
        self._write(passed + mark)

    def finish(self) -> None:
        self._write(self._held)

    def _write(self, report: bytes) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                write_all(self._descriptor, report)
