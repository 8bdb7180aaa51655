"""Asking ffprobe about a media file."""

import json
from pathlib import Path

from hostd.errors import InvalidRequestError
from hostd.machine.commands import CommandError, output_of
from hostd.video.endpoints import literal_name_options
from hostd.video.programs import ffprobe_beside
from hostd.video.spec.timeline import Media


async def probe(file: Path, ffmpeg: str, timeout_s: float) -> Media:
    entries = "stream=codec_type,width,height:format=duration"
    literally = [word for name, value in literal_name_options(file).items() for word in (f"-{name}", value)]
    command = [ffprobe_beside(ffmpeg), "-v", "error", "-show_entries", entries, "-of", "json", *literally, str(file)]
    try:
        found = json.loads(await output_of(command, timeout_s))
    except CommandError as error:
        cause = str(error).splitlines()[-1].removeprefix(f"{file}: ") if str(error) else "ffprobe failed"
        raise InvalidRequestError(f"cannot read {file}: {cause}") from None
    streams, duration = found["streams"], found["format"].get("duration")
    return Media(
        size=next(((each["width"], each["height"]) for each in streams if each.get("width")), None),
        has_audio=any(each.get("codec_type") == "audio" for each in streams),
        duration_s=float(duration) if duration else None,
    )
