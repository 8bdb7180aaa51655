"""What a spec's words mean, before anything is rendered."""

import pytest
from pydantic import ValidationError

from hostd._validation import in_one_line, problems
from hostd.errors import InvalidRequestError
from hostd.video.spec.model import Spec
from hostd.video.spec.timeline import Media, lay_out

MEDIA = {
    "voice.wav": Media(None, has_audio=True, duration_s=2.51),
    "short.mp4": Media((64, 36), has_audio=False, duration_s=1),
    "long.mp4": Media((64, 36), has_audio=False, duration_s=9),
}
RED = {"color": "red"}


def spec_of(*scenes, **rest):
    return Spec.model_validate({"output": "out.mp4", "fps": 10, "scenes": list(scenes)} | rest)


@pytest.mark.parametrize(
    ("scene", "frames"),
    [
        (RED | {"audio": "voice.wav"}, 26),
        (RED | {"audio": [{"file": "voice.wav", "at": "1s"}, {"tone": 220}], "duration": "Audio"}, 36),
        (RED | {"audio": "voice.wav", "duration": "0:05"}, 50),
        (RED | {"audio": {"file": "voice.wav", "loop": True}}, 40),
        ({"video": "short.mp4", "audio": "voice.wav"}, 26),
        ({"video": "long.mp4", "audio": "voice.wav"}, 90),
        ({"video": "long.mp4", "audio": "voice.wav", "duration": "audio"}, 26),
    ],
)
def test_how_long_a_scene_with_sound_lasts(scene, frames):
    timeline = lay_out(spec_of(scene), MEDIA)
    assert ([shot.frames for shot in timeline.shots], timeline.warnings) == ([frames], [])


def test_voices_do_not_overlap_in_a_transition():
    scene = RED | {"audio": "voice.wav", "transition": "fade"}
    timeline = lay_out(spec_of(scene, scene, scene), MEDIA)
    assert [sound.start_s for sound in timeline.sounds] == [0, 2.6, 5.2]
    assert timeline.duration_s == pytest.approx(7.8)


def test_sound_that_is_cut_off_or_never_heard_gets_a_warning():
    audio = ["voice.wav", {"file": "voice.wav", "loop": True}, {"tone": 220}, {"tone": 330, "at": 2}]
    assert lay_out(spec_of(RED | {"duration": 2}, audio=audio), MEDIA).warnings == [
        "the end of the video cuts off the last 0.5 s of voice.wav; to hear it, lengthen a scene",
        "the tone of 330 Hz is never heard, since the video ends before it begins; lower its 'at'",
    ]


@pytest.mark.parametrize(
    ("scene", "message"),
    [({"duration": "audio"}, "scene 1 has no sound that ends"), ({"audio": "long.mp4"}, "no sound;")],
)
def test_a_scene_cannot_follow_a_sound_that_it_lacks(scene, message):
    with pytest.raises(InvalidRequestError, match=message):
        lay_out(spec_of(RED | scene), MEDIA)


@pytest.mark.parametrize(
    ("given", "position", "size"),
    [
        ({"position": "Centre", "size": 64}, "center", "64px"),
        ({"position": "left top", "size": "Title"}, "top-left", "12%"),
        ({"position": "bottom_center", "size": "7.5 %"}, "bottom", "7.5%"),
    ],
)
def test_a_captions_look_survives_the_trip_to_the_daemon(given, position, size):
    sent = spec_of(RED | {"caption": given | {"text": "a"}, "duration": "audio"}, RED | {"duration": 2}).model_dump()
    caption = Spec.model_validate(sent).scenes[0].caption
    assert (caption.position, caption.size) == (position, size)


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ({"caption": {"text": "a", "size": "90%"}}, "scenes.0.caption.size: should be small, medium, large, title"),
        ({"caption": {"text": "a", "position": "up"}}, "scenes.0.caption.position: should be 'top-left', 'top'"),
        ({"caption": {"box": True}}, "scenes.0.caption.text: is required"),
        ({"duration": 0}, "scenes.0.duration: should be a time above 0"),
    ],
)
def test_mistakes_name_their_key(scene, message):
    with pytest.raises(ValidationError) as raised:
        spec_of(RED | scene)
    assert in_one_line(problems(raised.value)).startswith(message)
