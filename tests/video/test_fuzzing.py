"""What must hold for any ffmpeg command line, however odd."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostd.video.arguments import parse_arguments
from hostd.video.encoders import CPU_ENCODERS, NVENC_OPTIONS
from hostd.video.endpoints import is_replayable
from hostd.video.secrets import Redactor
from hostd.video.translate import to_cpu, uses_nvidia, video_encoder, with_cuda_scripts_inlined, with_fewer_threads
from hostd.video.trial import sizes_named, trial_of

NAMES = [
    *sorted(NVENC_OPTIONS),
    *"c vcodec vf filter filter_complex filter_script /vf map f s hwaccel hwaccel_output_format".split(),  # noqa: SIM905
    *("init_hw_device", "filter_hw_device", "resize", "crop", "deint", "threads", "autorotate", "headers"),
]
STREAMS = ["", ":v", ":V", ":a", ":0", ":v:0", ":v:1", ":v:99999999999", ":m:a:b", ":"]
VALUES = [
    *CPU_ENCODERS,
    *"h264_cuvid libx264 copy cuda vaapi p5 ll lossless cbr constqp high 0 1 30 2M nan inf 1e999 0:v 2x2".split(),  # noqa: SIM905
    *("1x1x1x1", "-", "--", "-i", "", "a.mp4", "rtmp://host/app/secret", "x" * 300),
]
GRAPH_PARTS = [
    *"scale_cuda transpose_npp tonemap_cuda hwupload_cuda hwdownload format null cuda dir hflip w 2".split(),  # noqa: SIM905
    *("[0:v]", "[a]", "@id", *"=:,;'\\[] \n"),
]

_graphs = st.lists(st.sampled_from(GRAPH_PARTS), max_size=12).map("".join)
_values = st.sampled_from(VALUES) | _graphs | st.text(max_size=6)
_flags = st.builds("-{}{}".format, st.sampled_from(NAMES), st.sampled_from(STREAMS))
_codecs = st.tuples(st.sampled_from(STREAMS).map("-c{}".format), st.sampled_from([*CPU_ENCODERS, "h264_cuvid"]))
_phrases = _codecs | st.tuples(_flags | st.sampled_from(["-i", "-vf", "-lavfi"]), _values) | st.tuples(_values)
command_lines = st.lists(_phrases, max_size=10).map(lambda phrases: [word for each in phrases for word in each])


def files_of(words):
    return [(file.url, file.is_input) for file in parse_arguments(words).files]


def check_command_line(words):
    arguments = parse_arguments(words)
    assert parse_arguments(arguments.words()) == arguments
    assert "--" in words or arguments.words() == words

    on_cpu = to_cpu(with_cuda_scripts_inlined(arguments)).arguments
    assert files_of(on_cpu.words()) == files_of(with_fewer_threads(on_cpu, 2).words()) == files_of(words)
    assert video_encoder(on_cpu) not in CPU_ENCODERS

    assert all(min(size) >= 0 for size in sizes_named(arguments))
    assert {url for url, is_input in files_of(trial_of(arguments, 64, 64).words()) if not is_input} == {"-"}
    assert is_replayable(arguments) == is_replayable(on_cpu)
    assert len(Redactor(words).public_words) == len(words)


def check_graph(graph):
    arguments = parse_arguments(["-i", "in", "-vf", graph, "out"])
    on_cpu = to_cpu(arguments).arguments
    assert not uses_nvidia(on_cpu)
    assert to_cpu(on_cpu).arguments == on_cpu
    assert "cuda" in graph or "npp" in graph or "hw" in graph or on_cpu == arguments


@settings(max_examples=300)
@given(command_lines)
def test_any_command_line_is_translated_to_the_same_files_without_nvenc(words):
    check_command_line(words)


@given(_graphs)
def test_any_graph_is_rid_of_cuda_or_else_left_alone(graph):
    check_graph(graph)


@pytest.mark.parametrize("word", ["a+" * 200_000, ":" + "auth" * 100_000], ids=["scheme", "option"])
def test_a_huge_word_does_not_stall_the_search_for_secrets(word):
    assert Redactor([word]).public_words == [word]
