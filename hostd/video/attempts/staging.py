"""Writing each output file in a hidden folder beside it, so that its name only ever holds a finished video."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from hostd.video.arguments import Arguments, File
from hostd.video.endpoints import Endpoint, endpoint_of, local_path


class Staging:
    def __init__(self, arguments: Arguments) -> None:
        self._inputs = {file.url for file in arguments.inputs}
        self._finals: dict[Path, Path] = {}  # by staged path
        self._typed: dict[bytes, bytes] = {}
        self.arguments = arguments.with_outputs(self._staged)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for staged in self._finals:
            shutil.rmtree(staged.parent, ignore_errors=True)

    def as_typed(self, printed: bytes) -> bytes:
        """Put the names that the caller gave back into ffmpeg's messages."""
        for staged, typed in self._typed.items():
            printed = printed.replace(staged, typed)
        return printed

    def publish(self, *, even_if_empty: bool) -> None:
        for staged, final in list(self._finals.items()):
            del self._finals[staged]  # from here on it is kept, even if it cannot be moved
            for made in staged.parent.iterdir():  # a muxer may write more files than it was given
                if even_if_empty or made.stat().st_size:
                    _put_in_place(made, final if made == staged else final.with_name(made.name))
            shutil.rmtree(staged.parent)

    def _staged(self, file: File) -> File:
        """Leave in place whatever ffmpeg is going to refuse, so that it says so in its own words."""
        final = Path(os.path.realpath(local_path(file)))
        if endpoint_of(file) is not Endpoint.FILE or file.url in self._inputs:
            return file
        try:
            if final.is_dir() or (final.exists() and not os.access(final, os.W_OK)):
                return file
            staged = Path(tempfile.mkdtemp(prefix=".hostd-", dir=final.parent), local_path(file).name)
        except OSError:
            return file
        self._finals[staged] = final
        self._typed[os.fsencode(staged)] = os.fsencode(file.url)
        return replace(file, url=str(staged))


class AppendedPlaylists:
    """A playlist that is appended to must be put back before a retry, or it would list the same video twice."""

    def __init__(self, arguments: Arguments) -> None:
        appended = (local_path(file) for file in arguments.outputs if "append_list" in (file.value("hls_flags") or ""))
        self._before = {path: path.read_bytes() if os.access(path, os.R_OK) else None for path in appended}

    def restore(self) -> None:
        for path, content in self._before.items():
            with suppress(OSError):
                if content is None:
                    path.unlink()
                else:
                    path.write_bytes(content)


def _put_in_place(made: Path, final: Path) -> None:
    """An empty file may be one that the caller holds open, and a linked one has other names, so those are filled."""
    if final.exists():
        if final.stat().st_size == 0 or final.stat().st_nlink > 1:
            shutil.copyfile(made, final)
            return
        with suppress(OSError):
            shutil.copymode(final, made)
    shutil.move(made, final)
