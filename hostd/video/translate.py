"""The same ffmpeg command with nothing left that needs an NVIDIA GPU."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from hostd.video import filters
from hostd.video.arguments import COMPLEX_GRAPHS, Arguments, File, Option
from hostd.video.encoders import CPU_ENCODERS, NVENC_OPTIONS, settings_for
from hostd.video.frames import sets_deep_format, with_encodable_frames
from hostd.video.graphs import with_chain_after_input, with_chain_first

_GRAPHS = ("filter", *COMPLEX_GRAPHS)
_NVIDIA_HWACCELS = ("cuda", "nvdec", "cuvid")
_HWACCEL_OPTIONS = ("hwaccel", "hwaccel_device", "hwaccel_output_format", "hwaccel_flags", "extra_hw_frames")
_CUVID_OPTIONS = ("c", "resize", "crop", "deint", "drop_second_field", "surfaces", "gpu")


@dataclass(frozen=True)
class Command:
    arguments: Arguments
    dropped: list[str] = field(default_factory=list)  # the options that were left out for the CPU


def uses_nvidia(arguments: Arguments) -> bool:
    return any(map(_needs_nvidia, arguments.options))


def video_encoder(arguments: Arguments) -> str | None:
    """Return the video encoder that the command names: NVENC if any output has it, else the first."""
    named = [option.value for file in arguments.outputs for option in file.video_codecs]
    encoding = [name for name in named if name != "copy"]
    return next(iter([name for name in named if name in CPU_ENCODERS] or encoding or named), None)


def to_cpu(arguments: Arguments) -> Command:
    dropped: list[str] = []
    has_other_device = any(not device.startswith("cuda") for device in arguments.values("init_hw_device"))

    def without_cuda(options: Iterable[Option]) -> Iterator[Option]:
        for option in options:
            if option.name in _GRAPHS and option.value:
                graph = filters.graph_to_cpu(option.value, dropped, keeps_transfers=has_other_device)
                yield replace(option, value=graph)
            elif option.name in ("init_hw_device", "filter_hw_device") and not has_other_device:
                dropped.append(" ".join(option.words()))
            else:
                yield option

    arguments = _with_decoder_work_in_filters(arguments).with_options(without_cuda)
    files = tuple(
        _input_to_cpu(file, dropped) if file.is_input else _output_to_cpu(file, arguments, dropped)
        for file in arguments.files
    )
    return Command(with_encodable_frames(replace(arguments, files=files), arguments), list(dict.fromkeys(dropped)))


def with_fewer_threads(arguments: Arguments, threads: int) -> Arguments:
    """Each thread holds frames of its own. A count that the command already gives is kept."""

    def limited(file: File) -> File:
        options = list(file.options)
        if file.value("threads") in (None, "0"):
            options.append(Option.of("threads", "v", str(threads)))
        if any(option.value == "libsvtav1" for option in file.video_codecs):
            own = [each for each in options if each.name == "svtav1-params"]
            options = [each for each in options if each not in own] + [
                replace(each, value=":".join(filter(None, [f"lp={threads}", each.value])))
                for each in own or [Option("-svtav1-params:v")]
            ]
        return file.with_options(options)

    return arguments.with_outputs(limited)


def with_cuda_scripts_inlined(arguments: Arguments) -> Arguments:
    """Bring in the graphs that are kept in files, where they need translating."""

    def inlined(option: Option) -> Option:
        name = option.name.removeprefix("/").removesuffix("_script")
        script = Path(option.value or "")
        with suppress(OSError):
            if name != option.name and name in (*_GRAPHS, "vf") and script.is_file():
                graph = os.fsdecode(script.read_bytes())
                return Option.of(name, option.stream, graph) if filters.uses_cuda(graph) else option
        return option

    return arguments.with_options(lambda options: map(inlined, options))


def _needs_nvidia(option: Option) -> bool:
    value = option.value or ""
    if option.name == "c":
        return value in CPU_ENCODERS or value.endswith("_cuvid")
    if option.name in ("hwaccel", "init_hw_device"):
        return value.startswith(_NVIDIA_HWACCELS)
    return option.name in _GRAPHS and filters.uses_cuda(value)


def _uses_cuvid(file: File) -> bool:
    return any(option.name == "c" and _needs_nvidia(option) for option in file.options)


def _input_to_cpu(file: File, dropped: list[str]) -> File:
    is_on_gpu = (
        _uses_cuvid(file) or file.value("hwaccel") in _NVIDIA_HWACCELS or file.value("hwaccel_output_format") == "cuda"
    )
    removed = (_HWACCEL_OPTIONS if is_on_gpu else ()) + (_CUVID_OPTIONS if _uses_cuvid(file) else ())
    gone = [option for option in file.options if option.name in removed and option.may_be_for_video]
    dropped += [" ".join(option.words()) for option in gone if option.name not in ("resize", "crop", "deint")]
    return file.with_options(option for option in file.options if option not in gone)


def _decoder_chain(file: File) -> str:
    """Return the filters that do what a cuvid decoder was told to do, in its order."""
    chain = []
    if _uses_cuvid(file):
        if file.value("deint") in ("1", "2", "bob", "adaptive"):
            chain.append("yadif" if file.value("drop_second_field") in ("1", "true") else "yadif=1")
        if crop := re.fullmatch(r"(\d+)x(\d+)x(\d+)x(\d+)", file.value("crop") or ""):
            top, bottom, left, right = crop.groups()
            chain.append(f"crop=iw-{left}-{right}:ih-{top}-{bottom}:{left}:{top}")
        if size := re.fullmatch(r"(\d+)x(\d+)", file.value("resize") or ""):
            chain.append(f"scale={size[1]}:{size[2]}")
    return ",".join(chain)


def _with_decoder_work_in_filters(arguments: Arguments) -> Arguments:
    for index, source in enumerate(arguments.inputs):
        if chain := _decoder_chain(source):
            arguments = _with_chain_after_input(arguments, index, chain)
    return arguments


def _with_chain_after_input(arguments: Arguments, index: int, chain: str) -> Arguments:
    def in_complex_graphs(options: Iterable[Option]) -> Iterator[Option]:
        for option in options:
            if option.name in COMPLEX_GRAPHS and option.value:
                yield replace(option, value=with_chain_after_input(option.value, index, chain))
            else:
                yield option

    changed = arguments.with_options(in_complex_graphs)
    has_complex_graph = arguments.has(*COMPLEX_GRAPHS)

    def in_own_graph(file: File) -> File:
        maps = [option.value or "" for option in file.options if option.name == "map"]
        is_mapped = any(re.fullmatch(rf"{index}(:[vV].*|:0)?\??", each) for each in maps)
        is_fed = is_mapped or (not maps and not has_complex_graph and index == 0)
        if not is_fed or [each.value for each in file.video_codecs][-1:] == ["copy"]:
            return file
        own = file.video_filters
        graphs = [replace(each, value=with_chain_first(each.value or "", chain)) for each in own]
        kept = [each for each in file.options if each not in own]
        return file.with_options(kept + (graphs or [Option("-vf", chain)]))

    return changed.with_outputs(in_own_graph)


def _output_to_cpu(file: File, arguments: Arguments, dropped: list[str]) -> File:
    codecs = file.video_codecs
    if not any(option.value in CPU_ENCODERS for option in codecs):
        return file
    streams = _video_streams(file, codecs)
    settings = [each for each in file.options if each.name in NVENC_OPTIONS and any(_covers(each, s) for s in streams)]
    filters_set_format = sets_deep_format(file, arguments)

    added: list[Option] = []
    for stream in streams:
        named = [option.value for option in codecs if _covers(option, stream) or len(streams) == len(codecs) == 1]
        codec = named[-1] if named else None
        given = {option.name: option for option in settings if _covers(option, stream)}
        values = {name: option.value or "" for name, option in given.items()}
        if codec in CPU_ENCODERS:
            translated = settings_for(CPU_ENCODERS[codec], values, filters_set_format=filters_set_format)
            values = translated.values
            dropped += [" ".join(given[name].words()) for name in translated.unused if name in given]
            dropped += translated.cut_off
        added += [Option.of(name, stream, value) for name, value in values.items()]

    kept = (
        replace(option, value=CPU_ENCODERS[option.value].name)
        if option in codecs and option.value in CPU_ENCODERS
        else option
        for option in file.options
        if option not in settings
    )
    return file.with_options([*kept, *added])


def _video_streams(file: File, codecs: list[Option]) -> list[str]:
    """Return specifiers that cover an output's video streams, with the same settings all through each."""
    settings = [each for each in file.options if each.name in NVENC_OPTIONS and each.stream[:2] in ("v:", "V:")]
    if len(codecs) == 1 and codecs[0].stream.isdecimal() and settings:
        return [settings[0].stream]  # the one video stream, which the codec names in another way
    singled_out = [each.stream for each in codecs + settings if each.stream not in ("", "v", "V")]
    if not singled_out:
        return ["v"]
    # A setting for all streams could contradict one for a single stream, so each stream gets its own.
    has_general_codec = any(each.stream in ("", "v", "V") for each in codecs)
    maps = [each for each in file.options if each.name == "map" and not re.search(r":[as]", each.value or "")]
    others = [f"v:{index}" for index in range(max(1, len(maps)))] if has_general_codec else []
    return list(dict.fromkeys(others + singled_out))


def _covers(option: Option, stream: str) -> bool:
    return option.stream in ("", "v", "V", stream)
