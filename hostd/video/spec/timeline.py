"""Where each scene falls, in whole frames, so that picture, sound and captions cannot drift apart."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

from hostd.errors import InvalidRequestError
from hostd.video.spec.model import Scene, Spec, Track

_STILL_S = 4.0
_UNNOTICED_S = 0.1  # MP3 and AAC pad a sound's end by up to this much


@dataclass(frozen=True)
class Media:
    size: tuple[int, int] | None  # None when it has no picture
    has_audio: bool
    duration_s: float | None


@dataclass(frozen=True)
class Shot:
    scene: Scene
    frames: int
    start_s: float
    duration_s: float
    overlap_s: float  # with the shot before it
    has_audio: bool


@dataclass(frozen=True)
class Sound:
    """A track in its place. It is heard until the end of its scene or, if it has none, of the video."""

    track: Track
    start_s: float
    limit_s: float
    length_s: float | None  # None if it is endless or unknown
    scene_number: int | None = None

    @property
    def room_s(self) -> float:
        return self.limit_s - self.start_s

    @property
    def is_whole(self) -> bool:
        return self.length_s is not None and self.length_s <= self.room_s + _UNNOTICED_S

    @property
    def warning(self) -> str | None:
        """A loop or a tone is meant to be cut off."""
        name = PurePath(self.track.file).name if self.track.file else f"the tone of {self.track.tone:g} Hz"
        whole = f"scene {self.scene_number}" if self.scene_number else "the video"
        if self.room_s <= 0:
            return f"{name} is never heard, since {whole} ends before it begins; lower its 'at'"
        if self.length_s is None or self.is_whole:
            return None
        fix = "give the scene 'duration: audio'" if self.scene_number else "lengthen a scene"
        return f"the end of {whole} cuts off the last {self.length_s - self.room_s:.1f} s of {name}; to hear it, {fix}"


@dataclass(frozen=True)
class Timeline:
    shots: list[Shot]
    sounds: list[Sound]

    @property
    def warnings(self) -> list[str]:
        return [sound.warning for sound in self.sounds if sound.warning]

    @property
    def duration_s(self) -> float:
        return self.shots[-1].start_s + self.shots[-1].duration_s

    def overlap_after_s(self, index: int) -> float:
        return sum(shot.overlap_s for shot in self.shots[index + 1 : index + 2])


def lay_out(spec: Spec, media: Mapping[str, Media]) -> Timeline:
    for track in spec.tracks:
        if track.file and not media[track.file].has_audio:
            raise InvalidRequestError(f"{track.file} has no sound; remove it from 'audio'")
    shots = _shots(spec, media)
    end_s = shots[-1].start_s + shots[-1].duration_s
    sounds = [Sound(track, track.at, end_s, _length_s(track, media)) for track in spec.audio]
    sounds += [
        Sound(track, shot.start_s + track.at, shot.start_s + shot.duration_s, _length_s(track, media), number)
        for number, shot in enumerate(shots, start=1)
        for track in shot.scene.audio
    ]
    return Timeline(shots, sounds)


def _shots(spec: Spec, media: Mapping[str, Media]) -> list[Shot]:
    shots: list[Shot] = []
    overlaps = [0, *(_overlap_frames(scene, spec.fps) for scene in spec.scenes[1:]), 0]
    end = clear_frames = 0  # `clear_frames` of the shot before are not part of a transition yet
    for number, scene in enumerate(spec.scenes, start=1):
        source, overlap = media.get(scene.image or scene.video or ""), overlaps[number - 1]
        audio_s = _audio_s(scene, media)
        if scene.duration == "audio" and audio_s is None:
            raise InvalidRequestError(
                f"scene {number} has no sound that ends; give it an 'audio' file that does not loop, or a time"
            )
        # The next scene's transition, and so its voice, begins only once this one's sound is over.
        audio_frames = None if audio_s is None else math.ceil(round(audio_s * spec.fps, 3)) + overlaps[number]
        frames = max(1, _frames(scene, _clip_s(scene, source), audio_frames, spec.fps))
        if overlap > min(frames, clear_frames):
            raise InvalidRequestError(
                f"the transition into scene {number} is longer than a scene beside it has room for; "
                "shorten transition_duration, or lengthen the scene"
            )
        has_audio = bool(scene.video and source and source.has_audio and scene.volume)
        shots.append(Shot(scene, frames, (end - overlap) / spec.fps, frames / spec.fps, overlap / spec.fps, has_audio))
        end, clear_frames = end - overlap + frames, frames - overlap
    return shots


def _overlap_frames(scene: Scene, fps: float) -> int:
    return 0 if scene.transition == "cut" else max(1, round(scene.transition_duration * fps))


def _frames(scene: Scene, clip_s: float | None, audio_frames: int | None, fps: float) -> int:
    if scene.duration == "audio":
        return audio_frames or 0
    if scene.duration:
        return round(scene.duration * fps)
    if clip_s is None and audio_frames is None:
        return round(_STILL_S * fps)
    return max(round((clip_s or 0) * fps), audio_frames or 0)


def _length_s(track: Track, media: Mapping[str, Media]) -> float | None:
    return media[track.file].duration_s if track.file and not track.loop else None


def _audio_s(scene: Scene, media: Mapping[str, Media]) -> float | None:
    """Return how far into the scene the last of its own sounds ends."""
    return max((track.at + length_s for track in scene.audio if (length_s := _length_s(track, media))), default=None)


def _clip_s(scene: Scene, source: Media | None) -> float | None:
    """Return what is left of the scene's clip after its `start`, or None for a still."""
    if source and source.size is None:
        raise InvalidRequestError(f"{scene.image or scene.video} has no picture; sound belongs under 'audio'")
    if scene.video is None or source is None or source.duration_s is None:
        return None
    if scene.start >= source.duration_s:
        raise InvalidRequestError(f"{scene.video} is only {source.duration_s:g}s long; lower its 'start'")
    return source.duration_s - scene.start
