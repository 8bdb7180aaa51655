"""CUDA filters and their CPU counterparts. All else in a graph, file names included, is kept to the letter."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

# A backslash protects the next character, and single quotes protect all between them.
_PROTECTED = r"\\.|'[^']*'?"
_FILTER = re.compile(
    rf"""(?P<before>(?:\s*\[[^\]]*\])*\s*)
         (?P<name>\w+)(?P<id>@\w+)?
         (?:=(?P<options>(?:{_PROTECTED}|[^\[\],;])*))?""",
    re.VERBOSE | re.DOTALL,
)
_LINK = re.compile(r"(?:\s*\[[^\]]*\])*\s*[,;]?")
_OPTION = re.compile(rf"(?:{_PROTECTED}|[^:])+", re.DOTALL)
_OPTION_NAME = re.compile(r"\s*(\w+)=(.*)", re.DOTALL)

_TRANSFERS = ("hwupload", "hwdownload", "hwmap")


@dataclass(frozen=True)
class _Counterpart:
    name: str
    positional: tuple[str, ...]  # the CUDA filter's options, in the order in which they may go unnamed
    dropped: tuple[str, ...] = ()
    renamed: dict[str, str] = field(default_factory=dict)


_SCALE_ONLY_ON_GPU = ("interp_algo", "passthrough", "param")
_TONE_MAPPING = "zscale=t=linear:npl=100,format=gbrpf32le,zscale=p=bt709,tonemap=hable,zscale=t=bt709:m=bt709:r=tv"
_TONE_MAPPING_OPTIONS = (
    *("tonemap", "tonemap_mode", "t", "transfer", "m", "matrix", "p", "primaries", "r", "range"),
    *("peak", "param", "desat", "threshold", "apply_dovi", "tradeoff"),
)
_DEINTERLACE = ("mode", "parity", "deint")
_COUNTERPARTS = {
    "hwupload_cuda": _Counterpart("null", ("device",), ("device",)),
    "scale_cuda": _Counterpart("scale", ("w", "h", "interp_algo", "format", "passthrough"), _SCALE_ONLY_ON_GPU),
    "scale_npp": _Counterpart("scale", ("w", "h", "format", "s", "interp_algo"), _SCALE_ONLY_ON_GPU),
    "yadif_cuda": _Counterpart("yadif", _DEINTERLACE),
    "bwdif_cuda": _Counterpart("bwdif", _DEINTERLACE),
    "overlay_cuda": _Counterpart("overlay", ("x", "y", "eof_action", "eval", "shortest", "repeatlast")),
    "pad_cuda": _Counterpart("pad", ("w", "h", "x", "y", "color")),
    "transpose_cuda": _Counterpart("transpose", ("dir", "passthrough")),
    "transpose_npp": _Counterpart("transpose", ("dir", "passthrough")),
    "thumbnail_cuda": _Counterpart("thumbnail", ("n",)),
    "chromakey_cuda": _Counterpart("chromakey", ("color", "similarity", "blend", "yuv")),
    "bilateral_cuda": _Counterpart("bilateral", ("sigmaS", "sigmaR", "window_size"), ("sigmaR", "window_size")),
    "colorspace_cuda": _Counterpart("scale", ("range",), renamed={"range": "out_range"}),
    "tonemap_cuda": _Counterpart(_TONE_MAPPING, (), _TONE_MAPPING_OPTIONS),
    "sharpen_npp": _Counterpart("unsharp", ("border_type",), ("border_type",)),
}
_TURNS_WITH_OWN_FILTER = {"hflip": "hflip", "vflip": "vflip", "reversal": "hflip,vflip"}


def filter_names(graph: str) -> list[str]:
    return [match["name"] for match in _filters(graph)]


def uses_cuda(graph: str) -> bool:
    return any(name in _COUNTERPARTS for name in filter_names(graph))


def graph_to_cpu(graph: str, dropped: list[str], *, keeps_transfers: bool = False) -> str:
    """Return the graph without CUDA, and add to `dropped` what has no counterpart."""
    pieces, copied_to = [], 0
    for match in _filters(graph):
        name, options = match["name"], (match["options"] or "").strip()
        if name in _COUNTERPARTS:
            replacement = _counterpart(name, match["id"] or "", options, dropped)
        elif (name in _TRANSFERS and not keeps_transfers) or (name == "format" and options.endswith("cuda")):
            replacement = "null"  # not removed, because it may carry labels or be all of its chain
        else:
            continue
        pieces += [graph[copied_to : match.start("name")], replacement]
        copied_to = match.end()
    return "".join(pieces) + graph[copied_to:]


def with_chain_after_input(graph: str, input_index: int, chain: str) -> str:
    """Return a complex graph in which one input's video passes through `chain` first."""
    label = re.compile(rf"\[{input_index}(?::[vV])?(?::0)?\]")
    feeds: list[str] = []
    pieces, copied_to = [], 0
    for match in _filters(graph):
        for used in label.finditer(graph, *match.span("before")):
            renamed = f"[decoded{input_index}_{len(feeds)}]"
            feeds.append(f"{used[0]}{chain}{renamed};")
            pieces += [graph[copied_to : used.start()], renamed]
            copied_to = used.end()
    return "".join(feeds + pieces) + graph[copied_to:]


def _filters(graph: str) -> Iterator[re.Match[str]]:
    position = 0
    while match := _FILTER.match(graph, position):
        yield match
        link = _LINK.match(graph, match.end())
        position = link.end() if link else match.end()


def _counterpart(name: str, instance: str, text: str, dropped: list[str]) -> str:
    counterpart = _COUNTERPARTS[name]
    options = {}
    for position, option in enumerate(_OPTION.findall(text)):
        if named := _OPTION_NAME.fullmatch(option):
            options[named[1]] = named[2]
        elif position < len(counterpart.positional):
            options[counterpart.positional[position]] = option
    for key in counterpart.dropped:
        if key in options:
            dropped.append(f"{name}'s {key}={options.pop(key)}")
    if options.get("dir") in _TURNS_WITH_OWN_FILTER:
        return _TURNS_WITH_OWN_FILTER[options["dir"]]
    pixel_format = options.pop("format", "same")
    listed = ":".join(f"{counterpart.renamed.get(key, key)}={value}" for key, value in options.items())
    converted = "" if pixel_format == "same" else f",format={pixel_format}"
    return f"{counterpart.name}{instance}{'=' if listed else ''}{listed}{converted}"
