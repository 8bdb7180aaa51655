import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostd.video.arguments import parse_arguments
from hostd.video.failures import classify
from hostd.video.filters import graph_to_cpu
from hostd.video.secrets import Redactor
from hostd.video.translate import to_cpu, uses_nvidia, with_cuda_scripts_inlined, with_fewer_threads
from hostd.video.trial import trial_of
from tests.support.media import video_streams, x264_settings


def translated(line):
    return to_cpu(with_cuda_scripts_inlined(parse_arguments(shlex.split(line))))


# Each runs on the real ffmpeg: the command, then each video stream's codec, width and pixel format, then x264's settings.
SHAPES = [
    ("-i in.mp4 -map 0 -map 0:v -c copy -c:v:0 h264_nvenc -cq:v:0 29", "h264 1280 yuv420p, h264 1280 yuv420p", ""),
    ("-i in.mp4 -vf scale_cuda=-1:150 -c:v h264_nvenc -profile:v high -rc constqp -qp 0", "h264 266 yuv420p", "qp=0"),
    ("-i in.mp4 -vf scale=321:181,format=rgb24 -c:v hevc_nvenc -tune ll -bf 2 -level 150 -qp 25", "hevc 320 yuv420p", ""),
    ("-i in.mp4 -s 320x180 -c:v hevc_nvenc -profile:v main -pix_fmt p010le", "hevc 320 yuv420p10le", ""),
    ("-i in.mp4 -s 320x180 -c:v av1_nvenc -b:v 1M -qmin 20 -qmax 120", "av1 320 yuv420p", ""),
    ("-i in.mp4 -c:0 h264_nvenc -preset:v:0 p5 -cq 27 -bf 1 -pass 2 -profile:v high -pix_fmt yuv444p", "h264 1280 yuv444p", "crf=27.0 bframes=1"),
    ("-i in.mp4 -c:v h264_nvenc -preset llhq -rc cbr_ld_hq -b:v 1.5M -2pass 0", "h264 1280 yuv420p", "rc=cbr vbv_bufsize=3000"),
    ("-i in.mp4 -c:v h264_nvenc -rc:v vbr_hq -cq:v 19 -b:v 2M -maxrate:v 5M -profile:v high", "h264 1280 yuv420p", "crf=19.0 vbv_maxrate=5000"),
    ("-i in.mp4 -vf format=rgb24 -c:v h264_nvenc -level 4.1 -coder cavlc -no-scenecut 1", "h264 1280 yuv420p", "cabac=0 scenecut=0"),
    ("-i in.mp4 -c:v h264_nvenc -tune lossless -profile:v high444p -pix_fmt yuv444p", "h264 1280 yuv444p", "qp=0"),
    ("-i in.mp4 -c h264_nvenc -an -crf 30 -preset slow -aq-strength 15 -b_ref_mode middle -gpu any", "h264 1280 yuv420p", "crf=30.0 aq=1:1.00"),
    ("-i in.mp4 -s 320x180 -c:v hevc_nvenc -level 4.1 -tier high -rc cbr -b:v 1M -tune ull -profile:v rext", "hevc 320 yuv420p", ""),
    ("-i in.mp4 -s 320x180 -c:v hevc_nvenc -preset lossless -level 123", "hevc 320 yuv420p", ""),
    ("-i in.mp4 -s 320x180 -c:v av1_nvenc -rc cbr -b:v 1M -maxrate 1M -bufsize 2M -tune ll -pix_fmt p010le", "av1 320 yuv420p10le", ""),
    ("-i in.mp4 -s 320x180 -c:v av1_nvenc -rc constqp -qp 120 -tile-rows 2", "av1 320 yuv420p", ""),
    ("-c:v h264_cuvid -crop 0x0x280x280 -resize 360x360 -i in.mp4 -vf hflip -c:v h264_nvenc", "h264 360 yuv420p", ""),
    ("-c:v h264_cuvid -deint 2 -crop 0x0x100x180 -i in.mp4 -filter_complex [0:v]hflip[v] -map [v] -c:v libx264", "h264 1000 yuv420p", ""),
    ("-i in.mp4 -s:v 321:181 -c:v hevc_nvenc -refs 16 -bf 4 -crf 60", "hevc 320 yuv420p", ""),
    ("-i in.mp4 -vf scale=47:33 -c:v av1_nvenc -b:v 0.2G -qmin 255 -qmax -1", "av1 64 yuv420p", ""),
    ("-i in.mp4 -s 161x41 -r 300 -c:v av1_nvenc -b:v 20MB", "av1 160 yuv420p", ""),
    ("-i in.mp4 -s 160x90 -c:v h264_nvenc -rc cbr -b:v 1500M", "h264 160 yuv420p", "rc=cbr"),
    ("-i in.mp4 -s 160x90 -c:v h264_nvenc -b:v 500", "h264 160 yuv420p", "bitrate=1"),
    ("-i in.mp4 -s 160x90 -c:v h264_nvenc -global_quality 31 -b:v 1M", "h264 160 yuv420p", "rc=cqp qp=31"),
    ("-i in.mp4 -s 160x90 -c:v h264_nvenc -rc vbr -global_quality:v 31", "h264 160 yuv420p", "crf=31.0"),
    ("-i in.mp4 -s 160x90 -c:v h264_nvenc -crf 18 -b:v 700k -x264-params ref=5", "h264 160 yuv420p", "rc=abr bitrate=700 ref=5 scenecut=0"),
    ("-i in.mp4 -s 160x90 -c:v h264_nvenc -rc-lookahead 20", "h264 160 yuv420p", "scenecut=40"),
    ("-i in.mp4 -filter_complex scale=161:91,format=rgb24 -c:v hevc_nvenc", "hevc 160 yuv420p", ""),
    ("-i in.mp4 -filter_complex [0:v]scale=161:91[s];[s][0:a]concat=n=1:v=1:a=1[v][a] -map [a] -map [v] -c:v h264_nvenc", "h264 160 yuv420p", ""),
    ("-f lavfi -i testsrc=s=161x91 -i in.mp4 -filter_complex [1:a]volume=2[a] -map 0:v -map [a] -c:v h264_nvenc", "h264 160 yuv420p", ""),
    ("-f lavfi -i testsrc=s=161x91 -i in.mp4 -map 0:v -map 1:a -filter:a volume=2 -c:v h264_nvenc", "h264 160 yuv420p", ""),
    ("-i in.mp4 -vf scale_cuda=160:90:lanczos:use_filters=1,pad_cuda=200:100:0:0:red:init,transpose_cuda=4 -c:v h264_nvenc", "h264 200 yuv420p", ""),
    ("-i in.mp4 -filter_complex [0:v]scale=160:90[v];[v]negate[v] -map [v] -c:v h264_nvenc", "h264 160 yuv420p", ""),
    ("-i in.mp4 -filter_complex [0:v]scale=161:91[v];[v]hflip[v] -map [v] -c:v h264_nvenc", "h264 160 yuv420p", ""),
    ("-i in.mp4 -vf [in]scale=321:181[out] -c:v h264_nvenc", "h264 320 yuv420p", ""),
    ("-c:v h264_cuvid -resize 360x360 -i in.mp4 -vf '[in][mark]overlay_cuda[out];color=s=8x8[mark]' -c:v h264_nvenc", "h264 360 yuv420p", ""),
    ("-c:v h264_cuvid -resize 360x360 -i in.mp4 -vf 'sws_flags=area;hflip;' -c:v h264_nvenc", "h264 360 yuv420p", ""),
    ("-c:v h264_cuvid -resize 360x360 -i in.mp4 -lavfi 'sws_flags=area;[0:v]hflip' -c:v h264_nvenc", "h264 360 yuv420p", ""),
    ("-i in.mp4 -vf \"scale@a-b = 640:360, 'hwupload_cuda', scale_cuda = 320:180\" -c:v h264_nvenc", "h264 320 yuv420p", ""),
    (
        "-init_hw_device cuda=cu:0 -filter_hw_device cu -hwaccel cuda -hwaccel_output_format cuda -noautorotate -i file:in.mp4"
        " -map 0:0 -codec:v:0 h264_nvenc -preset p1 -b:v 800k -maxrate 800k -bufsize 1600k -profile:v:0 high -g:v:0 72"
        " -vf yadif_cuda=0:-1:0,scale_cuda=w=640:h=360:format=yuv420p:interp_algo=lanczos -pix_fmt cuda",
        "h264 640 yuv420p",
        "bitrate=800 keyint=72",
    ),
    (
        "-i in.mp4 -i in.mp4 -filter_complex '[1:v]hwupload_cuda,scale_npp=160:-2[s]; [0:v] format=nv12,hwupload_cuda [m];"
        " [m][s] overlay_cuda=x=9:y=9,transpose_npp=clock' -c:v h264_nvenc",
        "h264 720 yuv420p",
        "",
    ),
    (
        "-i in.mp4 -map 0:v -map 0:v -map 0:v -s 320x180 -c:v h264_nvenc -preset p2 -profile:v:0 main -cq 31"
        " -c:v:1 hevc_nvenc -s:v:2 160x90 -c:v:2 ffv1",
        "h264 320 yuv420p, hevc 320 yuv420p, ffv1 160 yuv420p",
        "crf=31.0",
    ),
]  # fmt: skip


@pytest.mark.parametrize(("line", "streams", "settings"), SHAPES)
def test_translations_run_and_keep_their_meaning(clip, tmp_path, line, streams, settings):
    output = tmp_path / "out.mkv"
    words = translated(f"{line} -t 0.2 {output}").arguments.words()
    ran = subprocess.run(["ffmpeg", "-v", "error", *words], cwd=clip.parent, capture_output=True, text=True)
    assert ran.returncode == 0, (words, ran.stderr)
    assert ", ".join("{codec_name} {width} {pix_fmt}".format(**each) for each in video_streams(output)) == streams
    assert not settings or set(settings.split()) <= set(x264_settings(output))


def test_jellyfins_tone_mapping_runs_on_the_cpu(clip):
    if b" zscale " not in subprocess.check_output(["ffmpeg", "-v", "error", "-filters"]):
        pytest.skip("this ffmpeg was built without zscale")
    hdr = "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc"
    line = f"-i {clip} -vf {hdr},tonemap_cuda@map=format=yuv420p:p=bt709:tonemap=bt2390:new=1 -t 0.1 -f null -"
    assert subprocess.run(["ffmpeg", "-v", "error", *translated(line).arguments.words()]).returncode == 0


def test_autorotate_is_read_as_old_and_new_versions_write_it():
    for line in ("-autorotate 0 -i a b", "-autorotate -i a b"):
        assert [file.url for file in parse_arguments(line.split()).files] == ["a", "b"]


def test_what_has_no_counterpart_is_reported():
    line = "-hwaccel cuda -i a -vf scale_cuda=1:1:interp_algo=4 -c:v h264_nvenc -spatial-aq 1 -preset p5 -b:a 9k b"
    assert sorted(translated(line).dropped) == ["-hwaccel cuda", "-spatial-aq 1", "scale_cuda's interp_algo=4"]
    assert "-b:a 9k" in " ".join(translated(line).arguments.words())


def test_a_filters_options_get_the_cpu_filters_names():
    dropped = []
    graph = graph_to_cpu("scale_npp=2:2:interp_algo=super,overlay_cuda=1:alpha_format=straight:new=1", dropped)
    assert (graph, dropped) == ("scale=w=2:h=2:flags=area,overlay=x=1:alpha=straight", ["overlay_cuda's new=1"])


def test_what_is_beyond_the_cpu_encoders_limits_or_overruled_is_reported():
    assert translated("-i a -c:v av1_nvenc -crf 20 -b:v 120M b").dropped == ["-crf 20", "-b above 100000000"]


@pytest.mark.parametrize("encoder", ["h264_nvenc", "hevc_nvenc", "av1_nvenc"])
def test_the_commands_own_scale_filter_still_converts_its_colours(tmp_path, encoder):
    source = "-v error -f lavfi -i color=red:s=64x64,format=rgb24 -frames:v 1 -vf scale=out_color_matrix=bt709"
    on_cpu = translated(f"{source} -pix_fmt yuv420p -c:v {encoder} out.mkv").arguments.words()
    subprocess.run(["ffmpeg", *on_cpu], cwd=tmp_path, check=True)
    frame = subprocess.check_output(["ffmpeg", "-v", "error", "-i", tmp_path / "out.mkv", "-f", "rawvideo", "-"])
    assert frame[0] == pytest.approx(63, abs=3)  # the luma of red in BT.709. In BT.601, the default, it is 81.


def test_fewer_threads_join_the_commands_own_parameters():
    on_cpu = translated("-i a -c:v av1_nvenc -svtav1-params tune=0 b").arguments
    assert with_fewer_threads(on_cpu, 2).values("svtav1-params") == ["lp=2:tune=0"]


@pytest.mark.parametrize(
    "graph", ["drawtext=text='a,scale_cuda=1;[x]'", r"subtitles=a\,hwdownload.srt,null", "[scale_cuda]null[hwupload]"]
)
def test_text_inside_a_graph_is_never_touched(graph):
    assert graph_to_cpu(f"hwdownload,{graph};hwupload_cuda", []) == f"null,{graph};null"


def test_a_graph_in_a_file_is_translated_too(tmp_path):
    (tmp_path / "graph").write_text("[0:v]scale_cuda=2:2")
    for option in ("-filter_complex_script", "-/filter_complex"):
        assert translated(f"-i a {option} {tmp_path}/graph b").arguments.words()[2:4] == [
            "-filter_complex",
            "[0:v]scale=w=2:h=2",
        ]


def test_a_script_that_cannot_be_looked_at_is_left_for_ffmpeg_to_report():
    line = f"-i a -filter_script {'x' * 300} b"
    assert translated(line).arguments.words() == line.split()


@pytest.mark.parametrize(("stream", "maps"), [("v", 1), ("v:2", 3), ("1", 2), ("i:4096", 1), ("v:99999999999", 1)])
def test_the_test_encode_has_a_stream_for_each_index_and_none_for_other_numbers(stream, maps):
    arguments = parse_arguments(["-i", "a", f"-c:{stream}", "h264_nvenc", "b"])
    assert trial_of(arguments, 64, 64).words().count("-map") == maps


_WORDS = (
    "-i -y -an -nostats -c:v -vf -preset -cq -map -hwaccel -metadata -resize h264_nvenc h264_cuvid cuda p5 1 - a.mp4"
)


@given(st.lists(st.sampled_from(_WORDS.split()) | st.text(max_size=8).filter(lambda word: word != "--"), max_size=14))
def test_any_command_line_is_read_whole_and_left_alone_unless_it_needs_nvidia(words):
    arguments = parse_arguments(words)
    assert arguments.words() == words
    on_cpu = to_cpu(arguments).arguments
    assert [file.url for file in on_cpu.files] == [file.url for file in arguments.files]
    assert uses_nvidia(arguments) or on_cpu.words() == words


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ("Unknown encoder 'av1_nvenc'", "not_built_in"),
        ("Error parsing filterchain 'scale_npp=160:90' around:", "not_built_in"),
        ("Unknown encoder 'libfoo'", "other"),
        (
            "Cannot load libnvidia-encode.so.1\nThe minimum required Nvidia driver for nvenc is 550 or newer",
            "no_driver",
        ),
        ("Driver does not support the required nvenc API version. Required: 13.0 Found: 12.2", "old_driver"),
        ("cuCtxCreate failed -> CUDA_ERROR_OUT_OF_MEMORY: out of memory\nNo capable devices found", "out_of_memory"),
        ("cuInit(0) failed -> CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected", "no_device"),
        ("[h264_nvenc @ 0x1] 10 bit encode not supported\nNo capable devices found", "unsupported"),
        ("InitializeEncoder failed: invalid param (8)", "failed_to_open"),
        ("Error while opening encoder for output stream #0:0\nConversion failed!", "other"),
    ],
)
def test_failures_are_classified_by_their_first_cause(printed, cause):
    assert classify(printed) == (cause, printed.splitlines()[0].removeprefix("[h264_nvenc @ 0x1] "))


@pytest.mark.parametrize(
    "line",
    [
        "rtmp://host/live/s3cretkey",
        "srt://host:9000?streamid=publish:s3cretkey&latency=9",
        "-i rtsp://admin:s3cretkey@camera/main out.mp4",
        "-f tee '[f=flv]rtmps://a/app/s3cretkey|[f=flv]rtmp://b/app/s3cretkey'",
        "-f tee [f=flv:rtmp_playpath=s3cretkey]rtmp://host/app",
        "-rtmp_playpath s3cretkey rtmp://host/app",
        "-headers 'Authorization: Bearer s3cretkey' https://host",
    ],
)
def test_keys_are_hidden_wherever_they_are_given_or_quoted(line):
    words = shlex.split(line)
    redactor = Redactor(words)
    assert "s3cretkey" not in " ".join(redactor.public_words) + redactor.text(f"{line}: bad name s3cretkey")
    assert len(parse_arguments(redactor.public_words).files) == len(parse_arguments(words).files)
