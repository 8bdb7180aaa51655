"""Frames that suit a CPU encoder, which refuses odd sizes and makes 4:4:4 of RGB. NVENC does neither."""

import re
from dataclasses import replace

from hostd.video.arguments import COMPLEX_GRAPHS, Arguments, File, Option
from hostd.video.encoders import CPU_ENCODERS
from hostd.video.graphs import has_unlabelled_output, with_chain_before_output, with_chain_last

_DEEP_FORMAT = re.compile(r"format=(?:pix_fmts=)?\w*(?:444|422|10|16)")
_EVEN_SIDES = "crop=trunc(iw/2)*2:trunc(ih/2)*2"
_SIZE = re.compile(r"(\d{1,6})\D(\d{1,6})")
_INPUT_VIDEO = re.compile(r"\d+:[vV](:.*)?\??")


def sets_deep_format(file: File, arguments: Arguments) -> bool:
    """Whether an output's filters ask for more than 8-bit 4:2:0."""
    return any(map(_DEEP_FORMAT.search, [*arguments.values(*COMPLEX_GRAPHS), file.value("filter") or ""]))


def with_encodable_frames(on_cpu: Arguments, for_nvenc: Arguments) -> Arguments:
    """`on_cpu` is `for_nvenc` with its encoders replaced. Only the outputs that had NVENC are changed."""
    graphs = ";".join(for_nvenc.values(*COMPLEX_GRAPHS))
    has_unseen_graph = for_nvenc.has("filter_complex_script", "/filter_complex", "/lavfi")
    for index, asked in enumerate(for_nvenc.files):
        encoders = [CPU_ENCODERS.get(each.value or "") for each in asked.video_codecs if each.value != "copy"]
        if asked.is_input or not any(encoders):
            continue
        least_side = max(each.least_side for each in encoders if each)
        keeps_format = sets_deep_format(asked, for_nvenc) or bool(on_cpu.files[index].value("pix_fmt"))
        chain = _chain(least_side, keeps_format=keeps_format)
        takes_unlabelled = asked is for_nvenc.outputs[0] and (has_unseen_graph or has_unlabelled_output(graphs))

        file = on_cpu.files[index]
        file = file.with_options(_with_even_size(each, least_side) for each in file.options)
        if asked.video_codecs[-1].value in CPU_ENCODERS:  # a stream that is copied must get no filter
            stream = asked.video_codecs[-1].stream or "v"
            file = _filtered(file, _filterable(file, stream, takes_unlabelled), chain)
        on_cpu = replace(on_cpu, files=(*on_cpu.files[:index], file, *on_cpu.files[index + 1 :]))

        if all(encoders):  # or a graph's output might be meant for another encoder
            labels = [each for each in _maps(file) if each.startswith("[")]
            for label in [*labels, None] if takes_unlabelled else labels:
                on_cpu = _with_graph_output_filtered(on_cpu, label, chain)
    return on_cpu


def _chain(least_side: int, *, keeps_format: bool) -> str:
    """It pads, since a scale filter would take the conversion of colours away from the command's own."""
    padded = [f"pad='max(iw,{least_side})':'max(ih,{least_side})':-1:-1"] if least_side > 2 else []
    return ",".join([_EVEN_SIDES, *padded, *([] if keeps_format else ["format=yuv420p|yuv420p10le"])])


def _with_even_size(option: Option, least_side: int) -> Option:
    """-s scales after every filter, so it has to be right by itself."""
    if option.name == "s" and (size := _SIZE.fullmatch(option.value or "")):
        sides = (int(side) and max(least_side, int(side) // 2 * 2) for side in size.groups())  # 0 keeps the input's
        return replace(option, value="x".join(map(str, sides)))
    return option


def _filterable(file: File, stream: str, takes_unlabelled: bool) -> str | None:
    """Return the streams that surely come straight from an input. One from a complex graph may have no -filter."""
    maps = _maps(file)
    if takes_unlabelled:
        return None
    if not any(each.startswith("[") for each in maps):
        return stream
    return "v:0" if _INPUT_VIDEO.fullmatch(maps[0]) and stream in ("v", "v:0") else None


def _filtered(file: File, stream: str | None, chain: str) -> File:
    """Add the chain to the output's own filters, or else give it to `stream`."""
    if own := file.video_filters:
        return file.with_options(
            replace(each, value=with_chain_last(each.value or "", chain)) if each in own else each
            for each in file.options
        )
    has_script = any(
        each.name in ("filter_script", "/filter", "/vf") and each.may_be_for_video for each in file.options
    )
    if stream is None or has_script:
        return file
    return file.with_options([*file.options, Option.of("filter", stream, chain)])


def _with_graph_output_filtered(arguments: Arguments, label: str | None, chain: str) -> Arguments:
    def changed(option: Option) -> Option:
        if option.name in COMPLEX_GRAPHS and option.value:
            return replace(option, value=with_chain_before_output(option.value, label, chain))
        return option

    return arguments.with_options(lambda options: map(changed, options))


def _maps(file: File) -> list[str]:
    return [each.value or "" for each in file.options if each.name == "map"]
