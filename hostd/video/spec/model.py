"""What a render spec may say. docs/render-spec.md describes each key."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from hostd._validation import ANY_CASE, Model, Text
from hostd.core.units import parse_duration

_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d+)?)")
_SIZES = {"720p": "1280x720", "1080p": "1920x1080", "1440p": "2560x1440", "2160p": "3840x2160", "4k": "3840x2160"}
_LONGEST_S = 86400
_ZOOMS = {"in": (1, 1.2), "out": (1.2, 1)}
_CAPTION_SIZES = {"small": "4%", "medium": "5.6%", "large": "8%", "title": "12%"}
_CONTAINERS = (".mp4", ".mkv", ".mov")


def _seconds(value: object) -> object:
    """Read 4, 4.5, 4s, 1m30s or 1:30."""
    if not isinstance(value, str):
        return value
    if clock := _CLOCK.fullmatch(value.strip()):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return (hours * 60 + minutes) * 60 + seconds
    return parse_duration(value)


def _frame_size(value: object) -> object:
    if isinstance(value, list | tuple):
        return value
    text = str(value).strip().lower()
    sides = re.fullmatch(r"(\d+)\s*[x\u00d7]\s*(\d+)", _SIZES.get(text, text))
    if sides is None:
        raise ValueError(f"{value!r} is not a frame size; write it like 1920x1080 or 1080p")
    return sides.groups()


def _zoom(value: object) -> object:
    """Read `in`, `out`, one steady factor, or [from, to]."""
    if isinstance(value, list | tuple):
        return value
    typed = str(value).strip().lower()
    if typed not in _ZOOMS and not re.fullmatch(r"[\d.]+", typed):
        raise ValueError("should be in, out, a factor such as 1.2, or two such as [1, 1.5]")
    return _ZOOMS.get(typed, (typed, typed))


def _color(value: str) -> str:
    if not re.fullmatch(r"[a-zA-Z]+|#[0-9a-fA-F]{6}", value):
        raise ValueError("should be a name such as navy, or '#1a2b3c' in quotes")
    return value


def _output(value: str) -> str:
    if PurePath(value).suffix.lower() not in _CONTAINERS:
        raise ValueError(f"should end in {', '.join(_CONTAINERS)}")
    return value


def _tracks(value: Any) -> Any:
    """One track need not be in a list, and a file's name alone is a track."""
    return [
        {"file": each} if isinstance(each, str) else each for each in (value if isinstance(value, list) else [value])
    ]


def _scene_duration(value: object, as_seconds: ValidatorFunctionWrapHandler) -> object:
    if str(value).strip().lower() == "audio":
        return "audio"
    with suppress(ValueError):
        if isinstance(seconds := _seconds(value), int | float) and 0 < seconds <= _LONGEST_S:
            return as_seconds(seconds)
    raise ValueError("should be a time above 0 and up to a day, such as 4s, or audio")


def _caption(value: object) -> object:
    """Its text alone is a caption."""
    return value if isinstance(value, dict | Caption) else {"text": value}


def _position(value: object) -> object:
    """Read `Top left`, `left-top` and `centre` too."""
    words = set(re.findall(r"[^\s_-]+", str(value).lower())) - {"center", "centre", "middle"}
    return "-".join(sorted(words, key=lambda word: word not in ("top", "bottom"))) or "center"


def _caption_size(value: object) -> str:
    """Return it as `48px` or `8%`."""
    typed = str(value).strip().lower()
    size = re.fullmatch(r"(\d{1,4}(?:\.\d+)?)\s*(px|%|)", _CAPTION_SIZES.get(typed, typed))
    if size is None or not 1 <= float(size[1]) <= (50 if size[2] == "%" else 2000):
        raise ValueError(f"should be {', '.join(_CAPTION_SIZES)}, pixels such as 64, or from 1% to 50% of the frame")
    return size[1] + (size[2] or "px")


def _loudness(value: object) -> object:
    return "off" if str(value).lower() in ("off", "false", "no") else str(value).upper().removesuffix("LUFS").strip()


_Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=_LONGEST_S)]
_Side = Annotated[int, Field(ge=16, le=8192, multiple_of=2)]
_Factor = Annotated[float, Field(ge=1, le=10)]
_File = Annotated[Text, Field(min_length=1)]
_Volume = Annotated[float, Field(ge=0, le=10)]
_Transition = Literal[
    "cut", "fade", "fadeblack", "fadewhite", "dissolve", "circleopen", "circleclose",
    "wipeleft", "wiperight", "wipeup", "wipedown", "slideleft", "slideright", "slideup", "slidedown",
]  # fmt: skip


_Position = Literal["top-left", "top", "top-right", "left", "center", "right", "bottom-left", "bottom", "bottom-right"]


class CaptionStyle(Model):
    """What a caption leaves out, it takes from the spec's `captions`."""

    position: Annotated[_Position, BeforeValidator(_position)] | None = None
    size: Annotated[str, BeforeValidator(_caption_size, json_schema_input_type=float | str)] | None = None
    box: bool | None = None


class Caption(CaptionStyle):
    text: Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]


class Track(Model):
    file: _File | None = None
    tone: Annotated[float, Field(ge=20, le=20000)] | None = None
    at: _Seconds = 0
    volume: _Volume = 1
    loop: bool = False

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.tone is None):
            raise ValueError("needs either file or tone")
        return self


class Scene(Model):
    image: _File | None = None
    video: _File | None = None
    color: Annotated[str, AfterValidator(_color)] | None = None
    pattern: Annotated[Literal["bars", "fractal", "test"], ANY_CASE] | None = None
    duration: Annotated[float | Literal["audio"], WrapValidator(_scene_duration)] | None = None
    start: _Seconds = 0
    fit: Annotated[Literal["cover", "contain"], ANY_CASE] = "cover"
    zoom: Annotated[tuple[_Factor, _Factor], BeforeValidator(_zoom)] | None = None
    pan: Annotated[Literal["left", "right", "up", "down"], ANY_CASE] | None = None
    transition: Annotated[_Transition, ANY_CASE] = "cut"
    transition_duration: Annotated[_Seconds, Field(gt=0, le=60)] = 1
    caption: Annotated[Caption, BeforeValidator(_caption, json_schema_input_type=Caption | str)] | None = None
    volume: _Volume = 1
    audio: Annotated[list[Track], BeforeValidator(_tracks), Field(max_length=4)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.image, self.video, self.color, self.pattern)) != 1:
            raise ValueError("needs exactly one of image, video, color and pattern (a '#' colour needs quotes)")
        return self


class Spec(Model):
    output: Annotated[_File, AfterValidator(_output)]
    scenes: list[Scene] = Field(min_length=1, max_length=200)
    size: Annotated[tuple[_Side, _Side], BeforeValidator(_frame_size)] = (1920, 1080)
    fps: float = Field(default=30, ge=1, le=240)
    codec: Annotated[Literal["h264", "hevc", "av1"], ANY_CASE] = "h264"
    quality: int = Field(default=23, ge=1, le=51)
    audio: Annotated[list[Track], BeforeValidator(_tracks), Field(max_length=32)] = Field(default_factory=list)
    loudness: Annotated[Annotated[float, Field(ge=-70, le=-5)] | Literal["off"], BeforeValidator(_loudness)] = -16.0
    captions: CaptionStyle = CaptionStyle()
    subtitles: _File | None = None

    @property
    def tracks(self) -> list[Track]:
        return [*self.audio, *(track for scene in self.scenes for track in scene.audio)]

    @property
    def media_files(self) -> list[str]:
        named = [*(scene.image or scene.video for scene in self.scenes), *(track.file for track in self.tracks)]
        return list(dict.fromkeys(filter(None, named)))

    def relative_to(self, folder: Path) -> Self:
        """Return the spec with absolute paths, which ffmpeg cannot mistake for options or protocols."""

        def placed(part: Model, *keys: str) -> dict[str, Any]:
            return {key: str(folder / os.path.expanduser(name)) for key in keys if (name := getattr(part, key))}  # noqa: PTH111

        def placed_audio(part: Scene | Self) -> dict[str, Any]:
            return {"audio": [track.model_copy(update=placed(track, "file")) for track in part.audio]}

        scenes = [each.model_copy(update=placed(each, "image", "video") | placed_audio(each)) for each in self.scenes]
        return self.model_copy(update=placed(self, "output", "subtitles") | placed_audio(self) | {"scenes": scenes})
