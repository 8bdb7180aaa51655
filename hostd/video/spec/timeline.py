"""Where each scene falls, in whole frames, so that picture, sound and captions cannot drift apart."""

from collections.abc import Mapping
from dataclasses import dataclass

from hostd.errors import InvalidRequestError
from hostd.video.spec.model import Scene, Spec

_STILL_S = 4.0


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
class Timeline:
    shots: list[Shot]

    @property
    def duration_s(self) -> float:
        return self.shots[-1].start_s + self.shots[-1].duration_s

    def overlap_after_s(self, index: int) -> float:
        return sum(shot.overlap_s for shot in self.shots[index + 1 : index + 2])


def lay_out(spec: Spec, media: Mapping[str, Media]) -> Timeline:
    for track in spec.audio:
        if track.file and not media[track.file].has_audio:
            raise InvalidRequestError(f"{track.file} has no sound; remove it from 'audio'")
    shots: list[Shot] = []
    end = clear_frames = 0  # `clear_frames` of the shot before are not part of a transition yet
    for number, scene in enumerate(spec.scenes, start=1):
        source = media.get(scene.image or scene.video or "")
        frames = max(1, round(_duration_s(scene, source) * spec.fps))
        overlap = 0 if scene.transition == "cut" or not shots else max(1, round(scene.transition_duration * spec.fps))
        if overlap > min(frames, clear_frames):
            raise InvalidRequestError(
                f"the transition into scene {number} is longer than a scene beside it has room for; "
                "shorten transition_duration, or lengthen the scene"
            )
        has_audio = bool(scene.video and source and source.has_audio and scene.volume)
        shots.append(Shot(scene, frames, (end - overlap) / spec.fps, frames / spec.fps, overlap / spec.fps, has_audio))
        end, clear_frames = end - overlap + frames, frames - overlap
    return Timeline(shots)


def _duration_s(scene: Scene, source: Media | None) -> float:
    if source and source.size is None:
        raise InvalidRequestError(f"{scene.image or scene.video} has no picture; sound belongs under 'audio'")
    if scene.video is None or source is None or source.duration_s is None:
        return scene.duration or _STILL_S
    if scene.start >= source.duration_s:
        raise InvalidRequestError(f"{scene.video} is only {source.duration_s:g}s long; lower its 'start'")
    return scene.duration or source.duration_s - scene.start
