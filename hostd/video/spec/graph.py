"""A spec as one ffmpeg command. It is written for NVENC, and translated like any other when that cannot be had."""

from collections import Counter
from pathlib import Path
from typing import Any

import ffmpeg

from hostd.video.endpoints import literal_name_options
from hostd.video.spec.captions import CAPTIONS_FILE
from hostd.video.spec.model import Spec
from hostd.video.spec.timeline import Shot, Sound, Timeline

_Stream = Any  # ffmpeg-python has no types

_PATTERNS = {"bars": "smptehdbars", "fractal": "mandelbrot", "test": "testsrc2"}
_PANS = {None: (0, 0), "left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_PANNING_ZOOM = (1.2, 1.2)  # a pan needs some picture outside the frame
_SAMPLE_RATE_HZ = 48000
_SEEK_LEAD_S = 10.0
_FADE_OUT_S = 0.5


def arguments_for(spec: Spec, timeline: Timeline) -> list[str]:
    inputs = _Inputs()
    pictures, sounds = [], []
    for index, shot in enumerate(timeline.shots):
        source = inputs.for_shot(shot, spec)
        pictures.append(_moved(_fitted(source.video, shot, spec), shot))
        if shot.has_audio:
            sounds.append(_shot_sound(source.audio, shot, timeline.overlap_after_s(index)))
    sounds += [_track_sound(inputs, sound) for sound in timeline.sounds if sound.room_s > 0]

    streams = [_subtitled(_joined(pictures, timeline, spec), spec)]
    settings = {"c:v": f"{spec.codec}_nvenc", "preset": "p5", "cq": spec.quality, "b:v": 0, "pix_fmt": "yuv420p"}
    settings |= dict.fromkeys(("colorspace", "color_primaries", "color_trc"), "bt709")
    if sounds:
        streams.append(_mixed(sounds, spec, timeline.duration_s))
        settings |= {"c:a": "aac", "b:a": "192k"}
    if Path(spec.output).suffix.lower() != ".mkv":
        settings |= {"movflags": "+faststart"} | ({"tag:v": "hvc1"} if spec.codec == "hevc" else {})
    return ["-nostdin", "-v", "error", "-y", *ffmpeg.output(*streams, spec.output, **settings).get_args()]


class _Inputs:
    """ffmpeg-python merges inputs that look alike, so each use of a source is spelt differently."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def file(self, path: str, **options: object) -> _Stream:
        self._uses[path] += 1
        return ffmpeg.input("/." * (self._uses[path] - 1) + path, **options)

    def generated(self, name: str, options: str) -> _Stream:
        self._uses[name] += 1
        return ffmpeg.input(f"{name}@{self._uses[name]}={options}", f="lavfi")

    def for_shot(self, shot: Shot, spec: Spec) -> _Stream:
        scene, size = shot.scene, "s={}x{}".format(*spec.size)
        if scene.video:
            seek_s = scene.start - _lead_s(shot)
            return self.file(scene.video, t=_lead_s(shot) + shot.duration_s, **({"ss": seek_s} if seek_s else {}))
        if scene.image:
            return self.file(scene.image, **literal_name_options(Path(scene.image)))
        if scene.pattern:
            return self.generated(_PATTERNS[scene.pattern], f"{size},trim=end_frame=1")
        return self.generated("color", f"c={scene.color}:{size},trim=end_frame=1,format=rgb24")


def _lead_s(shot: Shot) -> float:
    """How early to seek. In MPEG-TS, a seek lands on the keyframe after the time that was asked for."""
    return min(shot.scene.start, _SEEK_LEAD_S)


def _fitted(picture: _Stream, shot: Shot, spec: Spec) -> _Stream:
    """Return exactly the shot's frames at the spec's size and rate. A still is decoded and scaled only once."""
    (width, height), covers = spec.size, shot.scene.fit == "cover"
    if shot.scene.video:
        picture = picture.filter("setpts", f"PTS-{_lead_s(shot)}/TB").filter("fps", spec.fps, start_time=0)
    else:
        picture = picture.filter("trim", end_frame=1)
    # `dar` and not the pixel counts, because a source's pixels need not be square.
    side = "max" if covers else "min"
    scaled = {"w": f"2*round({side}({width},{height}*dar)/2)", "h": f"2*round({side}({height},{width}/dar)/2)"}
    picture = picture.filter("scale", **scaled, out_color_matrix="bt709", out_range="tv").filter("format", "yuv420p")
    picture = picture.filter("crop", width, height) if covers else picture.filter("pad", width, height, -1, -1)
    if shot.scene.video:
        picture = picture.filter("tpad", stop=-1, stop_mode="clone")
    else:
        picture = picture.filter("loop", loop=-1, size=1).filter("settb", "AVTB").filter("setpts", f"N/{spec.fps}/TB")
    return picture.filter("setsar", 1).filter("fps", spec.fps).filter("trim", end_frame=shot.frames)


def _moved(picture: _Stream, shot: Shot) -> _Stream:
    """`perspective` moves by fractions of a pixel. `zoompan` rounds to whole ones, which makes slow moves judder."""
    if shot.scene.zoom is None and shot.scene.pan is None:
        return picture
    first, last = shot.scene.zoom or _PANNING_ZOOM
    progress = f"((in-1)/{max(1, shot.frames - 1)})"
    shown = f"(1/({first}*pow({last / first:.6g},{progress})))"  # a steady rate of zoom is exponential
    across, down = (f"(1-{shown})*(0.5+{direction}*({progress}-0.5))" for direction in _PANS[shot.scene.pan])
    left, right, top, bottom = f"W*{across}", f"W*({across}+{shown})", f"H*{down}", f"H*({down}+{shown})"
    corners = {"x0": left, "y0": top, "x1": right, "y1": top, "x2": left, "y2": bottom, "x3": right, "y3": bottom}
    return picture.filter("perspective", **corners, eval="frame")


def _joined(pictures: list[_Stream], timeline: Timeline, spec: Spec) -> _Stream:
    joined = pictures[0]
    for picture, shot in zip(pictures[1:], timeline.shots[1:], strict=True):
        if shot.overlap_s:
            timing = {"offset": f"{shot.start_s:.6f}", "duration": f"{shot.overlap_s:.6f}"}
            joined = ffmpeg.filter([joined, picture], "xfade", transition=shot.scene.transition, **timing)
        else:
            joined = ffmpeg.concat(joined, picture).filter("fps", spec.fps)
    return joined


def _subtitled(picture: _Stream, spec: Spec) -> _Stream:
    if any(scene.caption for scene in spec.scenes):
        picture = picture.filter("subtitles", filename=CAPTIONS_FILE)
    return picture.filter("subtitles", filename=spec.subtitles) if spec.subtitles else picture


def _shot_sound(sound: _Stream, shot: Shot, fade_out_s: float) -> _Stream:
    sound = sound.filter("atrim", start=_lead_s(shot)).filter("asetpts", f"PTS-{_lead_s(shot)}/TB")
    sound = sound.filter("aresample", first_pts=0, **{"async": 1})
    if shot.overlap_s:
        sound = sound.filter("afade", t="in", d=shot.overlap_s)
    if fade_out_s:
        sound = sound.filter("afade", t="out", st=shot.duration_s - fade_out_s, d=fade_out_s)
    return _placed(sound, shot.scene.volume, shot.start_s)


def _track_sound(inputs: _Inputs, sound: Sound) -> _Stream:
    """Only a sound that is cut off fades out. A voice that ends in time keeps its last word."""
    track = sound.track
    if track.file:
        source = inputs.file(track.file, stream_loop=-1 if track.loop else 0, t=f"{sound.room_s:.6f}")
    else:
        source = inputs.generated("sine", f"f={track.tone}:d={sound.room_s:.6f}")
    placed, fade_s = _placed(source.audio, track.volume, sound.start_s), min(_FADE_OUT_S, sound.room_s / 2)
    if sound.is_whole:
        return placed
    return placed.filter("afade", t="out", st=f"{sound.limit_s - fade_s:.6f}", d=f"{fade_s:.6f}")


def _placed(sound: _Stream, volume: float, at_s: float) -> _Stream:
    sound = sound.filter("aformat", sample_rates=_SAMPLE_RATE_HZ, channel_layouts="stereo").filter("volume", volume)
    return sound.filter("adelay", delays=f"{round(at_s * _SAMPLE_RATE_HZ)}S", all=1).filter("asetpts", "N/SR/TB")


def _mixed(sounds: list[_Stream], spec: Spec, total_s: float) -> _Stream:
    mix = ffmpeg.filter(sounds, "amix", inputs=len(sounds), normalize=0).filter("asetpts", "N/SR/TB")
    # loudnorm needs three seconds to measure, and turns a shorter silence into NaNs.
    mix = mix.filter("apad", whole_dur=total_s + 3)
    if spec.loudness != "off":
        mix = mix.filter("loudnorm", I=spec.loudness, TP=-1.5, LRA=11).filter("aresample", _SAMPLE_RATE_HZ)
    mix = mix.filter("aformat", channel_layouts="stereo").filter("asetpts", "N/SR/TB")
    return mix.filter("atrim", end=f"{total_s:.6f}")
