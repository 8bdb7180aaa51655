"""Checking a spec's files before its job is queued, so that a mistake shows at once and not after the wait."""

import asyncio
import codecs
import os
from pathlib import Path

from hostd.errors import InvalidRequestError
from hostd.jobs.probe import probe
from hostd.machine.threads import in_daemon_thread
from hostd.video.spec.model import Spec
from hostd.video.spec.timeline import Media

_TIMEOUT_S = 20.0
_PROBES_AT_ONCE = 4
_LARGEST_SUBTITLES_BYTES = 32 * 1024 * 1024


async def examine(spec: Spec, ffmpeg: str, *, may_overwrite: bool) -> dict[str, Media]:
    """Return what each of the spec's media files holds."""
    try:
        await asyncio.wait_for(in_daemon_thread(lambda: _check_paths(spec, may_overwrite)), _TIMEOUT_S)
    except TimeoutError:
        raise InvalidRequestError("the spec's files do not answer; check the mount that they are on") from None
    except OSError as error:
        raise InvalidRequestError(f"cannot use {error.filename}: {error.strerror}") from None
    turns = asyncio.Semaphore(_PROBES_AT_ONCE)

    async def examine_one(file: str) -> tuple[str, Media]:
        async with turns:
            return file, await probe(Path(file), ffmpeg, _TIMEOUT_S)

    return dict(await asyncio.gather(*map(examine_one, spec.media_files)))


def _check_paths(spec: Spec, may_overwrite: bool) -> None:
    for file in filter(None, [*spec.media_files, spec.subtitles]):
        if not Path(file).is_file():
            raise InvalidRequestError(f"{file} does not exist; a spec's paths are relative to its own folder")
    output = Path(spec.output)
    if not os.access(output.parent, os.W_OK):
        raise InvalidRequestError(f"cannot write in {output.parent}; create that folder, or change 'output'")
    if output.exists() and any(output.samefile(file) for file in spec.media_files):
        raise InvalidRequestError(f"{output} is also one of the spec's own sources; change 'output'")
    if output.exists() and not may_overwrite:
        raise InvalidRequestError(f"{output} exists; pass --overwrite, or change 'output'")
    if spec.subtitles:
        _check_subtitles(Path(spec.subtitles))


def _check_subtitles(file: Path) -> None:
    """ffmpeg reads UTF-8 and UTF-16, and leaves out any line that is in another encoding."""
    with file.open("rb") as opened:
        content = opened.read(_LARGEST_SUBTITLES_BYTES)
    try:
        content.decode("utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeDecodeError:
        raise InvalidRequestError(f"{file} is not UTF-8 text; save it as UTF-8") from None
