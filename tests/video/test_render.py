"""`hostd render`, judged by the frames and the sound that come out."""

import json
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from tests.support.media import SUBTITLES, frame_count, grey_frames, loudness_lufs, video_streams

pytestmark = pytest.mark.long

WIDTH, HEIGHT = 320, 180
ODD = """it's "a": b, [c]; d=e 100%d \\ Ωμέγα 日本"""
EXAMPLE = Path(__file__).parents[2] / "examples/tour.yaml"


@pytest.fixture
def render(studio):
    studio.start()

    def render(*scenes, **spec):
        spec = {"output": "out.mp4", "size": f"{WIDTH}x{HEIGHT}", "fps": 25, "scenes": list(scenes)} | spec
        (studio.folder / "spec.yaml").write_text(yaml.safe_dump(spec, allow_unicode=True))
        return studio.cli("render", "-y", studio.folder / "spec.yaml", cwd="/")

    return render


def frames_of(studio, name="out.mp4"):
    return grey_frames(studio.folder / name, WIDTH, HEIGHT)


def draw(studio, name, source):
    subprocess.run(
        ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, "-frames:v", "1", studio.folder / "drawn.png"]
    )
    (studio.folder / "drawn.png").rename(studio.folder / name)


def test_the_example_renders_with_a_job_file_at_its_loudness(studio):
    small = EXAMPLE.read_text().replace("1080p", "320x180")
    (studio.folder / "tour.yaml").write_text(small)
    ran = studio.start().cli("render", "tour.yaml")
    assert (ran.returncode, "100%" in ran.stderr, "with libx264" in ran.stderr) == (0, True, True), ran.stderr
    record = json.loads((studio.folder / "tour.mp4.job.json").read_text())
    assert (record["id"], record["encoder"], len(record["attempts"])) == ("1", "libx264", 2)
    assert frame_count(studio.folder / "tour.mp4") == 12 * 30
    assert loudness_lufs(studio.folder / "tour.mp4") == pytest.approx(-16, abs=1.5)


def test_scenes_cuts_and_transitions_land_on_their_frames(studio, render):
    white, black = {"color": "white", "duration": 1}, {"color": "black", "duration": 1}
    clip = {"video": "in.mp4", "start": "0:01", "transition": "wipeleft", "transition_duration": "200ms"}
    ran = render(white, black, white | {"transition": "fade", "transition_duration": 0.4}, clip, clip)
    assert ran.returncode == 0, ran.stderr
    brightness = [frame[0] for frame in frames_of(studio)]
    assert len(brightness) == 25 * 5 - 10 - 5 - 5
    assert [round(brightness[frame] / 128) for frame in (24, 25, 40, 45, 50)] == [2, 0, 0, 1, 2]
    assert loudness_lufs(studio.folder / "out.mp4") > -30


def test_a_slow_pan_moves_by_even_fractions_of_a_pixel(studio, render):
    draw(studio, "line.png", f"color=s={WIDTH}x{HEIGHT},drawbox=x=158:y=0:w=4:h={HEIGHT}:c=white:t=fill")
    render({"image": "line.png", "duration": 3, "zoom": 1.1, "pan": "right"}, quality=1)
    rows = [frame[WIDTH * 90 :][:WIDTH] for frame in frames_of(studio)]
    centres = [sum(x * value for x, value in enumerate(row)) / sum(row) for row in rows]
    assert [before - after for before, after in pairwise(centres)] == pytest.approx([32 / 74] * 74, abs=0.1)


def test_odd_file_names_work_everywhere(studio, render):
    draw(studio, f"{ODD}.png", "color=s=100x100")
    shutil.copy(studio.folder / "in.mp4", studio.folder / f"-{ODD}.mp4")
    (studio.folder / f"{ODD}.srt").write_text(SUBTITLES.replace("\n", "\r\n"), encoding="utf-8-sig")
    scenes = [{"image": f"{ODD}.png", "duration": 0.4, "fit": "contain"}, {"video": f"-{ODD}.mp4", "duration": 0.4}]
    ran = render(*scenes, subtitles=f"{ODD}.srt", audio=f"-{ODD}.mp4", output=f"out {ODD}.mp4")
    assert ran.returncode == 0, ran.stderr
    assert max(frames_of(studio, f"out {ODD}.mp4")[0]) > 150
    assert (studio.folder / f"out {ODD}.mp4.job.json").exists()


def test_every_character_of_a_caption_is_drawn(studio, render):
    captions = ["a", "a:", "a:,", "a:,'\"", "a:,'\"[x]", "a:,'\"[x]{b}", "a:,'\"[x]{b}\\N", "a:,'\"[x]{b}\\N<i>Жλ"]
    render(*({"color": "black", "duration": 0.2, "caption": caption} for caption in captions), quality=1)
    columns = [[index % WIDTH for index, value in enumerate(frame) if value > 60] for frame in frames_of(studio)[2::5]]
    assert all(before < after for before, after in pairwise(max(lit) - min(lit) for lit in columns))


def test_narrated_scenes_last_as_long_as_their_voices_and_captions_go_where_they_are_put(studio, render):
    title = {"color": "black", "audio": "in.mp4", "caption": {"text": "Title", "position": "top left", "size": "20%"}}
    plain = {"color": "white", "duration": 0.4, "caption": {"text": "Words", "box": False}}
    boxed = {"color": "white", "audio": {"file": "in.mp4", "at": 1}, "duration": 2, "caption": "Words"}
    ran = render(title, plain, boxed, captions={"box": True, "size": 24}, quality=1, loudness="off")
    assert "warning: the end of scene 3 cuts off the last 1.0 s of in.mp4" in ran.stderr
    assert "cuts off the last 1.0 s" in studio.cli("show", "1").stdout
    frames = frames_of(studio)
    assert len(frames) == 50 + 10 + 50

    lit = [divmod(index, WIDTH) for index, value in enumerate(frames[25]) if value > 128]
    rows, columns = zip(*lit, strict=True)
    assert (max(rows) < HEIGHT / 3, max(columns) < WIDTH / 3, max(rows) - min(rows) > 20) == (True, True, True)
    dark_plain, dark_boxed = (sum(value < 100 for value in frames[each]) for each in (55, 80))
    assert 0 < 3 * dark_plain < dark_boxed

    to_samples = ["ffmpeg", "-v", "error", "-i", studio.folder / "out.mp4", "-ac", "1", "-ar", "4000", "-f", "u8", "-"]
    samples = subprocess.check_output(to_samples)
    is_heard = [max(samples[round(at_s * 4000) :][:200]) > 134 for at_s in (0.1, 1.9, 2.2, 3.2, 3.5)]
    assert is_heard == [True, True, False, False, True]


def test_the_api_takes_the_same_spec(studio):
    silence = {"tone": 440, "volume": 0}
    spec = {"output": "api.mkv", "size": [160, 90], "codec": "hevc", "scenes": [{"pattern": "bars", "duration": 1}]}
    job = studio.start().client.render(spec | {"audio": silence}, cwd=studio.folder)
    updates = list(studio.client.watch(job["id"]))
    assert (updates[-1]["outcome"], updates[-1]["encoder"]) == ("succeeded", "libx265"), studio.output_of("1")
    assert any(update["progress"] for update in updates)
    assert video_streams(studio.folder / "api.mkv")[0]["codec_name"] == "hevc"


def test_mistakes_are_named_before_anything_is_queued(studio, render):
    (studio.folder / "latin.srt").write_bytes(SUBTITLES.replace("Hello", "café").encode("cp1252"))
    (studio.folder / "notes.mp4").write_text("not a video")
    red = {"color": "red", "duration": 1}
    for scenes, spec, message in [
        ([{"image": "gone.png"}], {}, "gone.png does not exist"),
        ([{"video": "notes.mp4"}], {}, "notes.mp4: Invalid data"),
        ([red | {"zom": "in"}], {}, "scenes.0.zom: unknown key; did you mean 'zoom'?"),
        ([red | {"zoom": "closer", "pan": "Left"}], {}, "zoom: should be in, out, a factor"),
        ([{"duration": 1}], {}, "needs exactly one of image"),
        ([red, red | {"transition": "fade", "transition_duration": 2}], {}, "transition into scene 2 is longer"),
        ([{"video": "in.mp4", "start": 9}], {}, "is only 2s long"),
        ([{"video": "in.mp4"}], {"output": "in.mp4"}, "one of the spec's own sources"),
        ([red], {"subtitles": "latin.srt"}, "save it as UTF-8"),
        ([red], {"output": "no/out.mp4"}, "create that folder"),
    ]:
        ran = render(*scenes, **spec)
        assert (ran.returncode, message in ran.stderr) == (1, True), ran.stderr
    assert studio.jobs() == []
    assert "pass --overwrite" in studio.cli("render", "spec.yaml", "-o", "in.mp4").stderr


@pytest.mark.parametrize("container", ["mp4", "ts"])
def test_a_clip_starts_where_it_is_told_to_even_between_keyframes(studio, render, container):
    flash = "color=s=64x36:r=25:d=3,drawbox=c=white:t=fill:enable='between(n,50,52)'"
    subprocess.run(
        [
            "ffmpeg",
            "-v",
            "error",
            "-f",
            "lavfi",
            "-i",
            flash,
            "-c:v",
            "libx264",
            "-g",
            "40",
            "-sc_threshold",
            "0",
            studio.folder / f"c.{container}",
        ]
    )
    render({"video": f"c.{container}", "start": 0.6})
    assert [frame[0] > 128 for frame in frames_of(studio)].index(True) == 35
