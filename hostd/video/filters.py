"""CUDA filters and their CPU counterparts. All else in a graph, file names included, is kept to the letter."""

import re
from dataclasses import dataclass, field

from hostd.video.graphs import PROTECTED, filters_in

_OPTION = re.compile(rf"(?:{PROTECTED}|[^:])+", re.DOTALL)
_OPTION_NAME = re.compile(r"\s*(\w+)=(.*)", re.DOTALL)

_TRANSFERS = ("hwupload", "hwdownload", "hwmap")


@dataclass(frozen=True)
class _Counterpart:
    """Only the options listed here reach the CPU filter. It would refuse any other, so those are dropped."""

    name: str
    positional: tuple[str, ...]  # the CUDA filter's options, in the order in which they may go unnamed
    same: tuple[str, ...] = ()
    renamed: dict[str, str] = field(default_factory=dict)


_SIZE = ("w", "width", "h", "height")
_SCALE = (*_SIZE, "s", "eval", "force_original_aspect_ratio", "force_divisible_by", "reset_sar", "flags", "out_range")
_OVERLAY = ("x", "y", "eof_action", "eval", "shortest", "repeatlast")
_PAD = ("x", "y", "color", "eval", "aspect")
_CHROMA_KEY = ("color", "similarity", "blend", "yuv")
_DEINTERLACE = ("mode", "parity", "deint")
_TRANSPOSE = _Counterpart("transpose", ("dir", "passthrough"), ("dir", "passthrough"))
_TONE_MAPPING = "zscale=t=linear:npl=100,format=gbrpf32le,zscale=p=bt709,tonemap=hable,zscale=t=bt709:m=bt709:r=tv"
_COUNTERPARTS = {
    "hwupload_cuda": _Counterpart("null", ("device",)),
    "scale_cuda": _Counterpart("scale", ("w", "h", "interp_algo", "format", "passthrough"), _SCALE),
    "scale_npp": _Counterpart("scale", ("w", "h", "format", "s", "interp_algo"), _SCALE),
    "scale2ref_npp": _Counterpart("scale2ref", ("w", "h", "format", "s", "interp_algo"), _SCALE),
    "yadif_cuda": _Counterpart("yadif", _DEINTERLACE, (*_DEINTERLACE, "enable")),
    "bwdif_cuda": _Counterpart("bwdif", _DEINTERLACE, (*_DEINTERLACE, "enable")),
    "overlay_cuda": _Counterpart("overlay", _OVERLAY, (*_OVERLAY, "ts_sync_mode", "enable"), {"alpha_format": "alpha"}),
    "pad_cuda": _Counterpart("pad", ("w", "h", *_PAD), (*_SIZE, *_PAD)),
    "transpose_cuda": _TRANSPOSE,
    "transpose_npp": _TRANSPOSE,
    "thumbnail_cuda": _Counterpart("thumbnail", ("n",), ("n",)),
    "chromakey_cuda": _Counterpart("chromakey", _CHROMA_KEY, _CHROMA_KEY),
    "bilateral_cuda": _Counterpart("bilateral", ("sigmaS", "sigmaR", "window_size"), ("sigmaS",)),
    "colorspace_cuda": _Counterpart("scale", ("range",), renamed={"range": "out_range"}),
    "tonemap_cuda": _Counterpart(_TONE_MAPPING, ()),
    "sharpen_npp": _Counterpart("unsharp", ("border_type",)),
}
# By name only, since scale_cuda and scale_npp number their algorithms differently.
_SCALING_FLAGS = {
    **dict.fromkeys(("nearest", "nn"), "neighbor"),
    **dict.fromkeys(("bilinear", "linear"), "bilinear"),
    **dict.fromkeys(("bicubic", "cubic"), "bicubic"),
    "lanczos": "lanczos",
    "super": "area",
}
_TURNS_WITH_OWN_FILTER = {
    **dict.fromkeys(("reversal", "4"), "hflip,vflip"),
    **dict.fromkeys(("hflip", "5"), "hflip"),
    **dict.fromkeys(("vflip", "6"), "vflip"),
}


def filter_names(graph: str) -> list[str]:
    return [match["name"] for match in filters_in(graph)]


def uses_cuda(graph: str) -> bool:
    return any(name in _COUNTERPARTS for name in filter_names(graph))


def graph_to_cpu(graph: str, dropped: list[str], *, keeps_transfers: bool = False) -> str:
    """Return the graph without CUDA, and add to `dropped` what has no counterpart."""
    pieces, copied_to = [], 0
    for match in filters_in(graph):
        name, options = match["name"], (match["options"] or "").strip()
        if name in _COUNTERPARTS:
            replacement = _counterpart(name, match["id"] or "", options, dropped)
        elif (name in _TRANSFERS and not keeps_transfers) or (name == "format" and options.endswith("cuda")):
            replacement = "null"  # not removed, because it may carry labels or be all of its chain
        else:
            continue
        pieces += [graph[copied_to : match.start("filter")], replacement]
        copied_to = match.end("filter")
    return "".join(pieces) + graph[copied_to:]


def _counterpart(name: str, instance: str, text: str, dropped: list[str]) -> str:
    counterpart = _COUNTERPARTS[name]
    options = {}
    for position, option in enumerate(_OPTION.findall(text)):
        if named := _OPTION_NAME.fullmatch(option):
            options[named[1]] = named[2]
        elif position < len(counterpart.positional):
            options[counterpart.positional[position]] = option
    pixel_format = options.pop("format", "same")
    is_fixed_chain = counterpart.name == _TONE_MAPPING  # it takes neither options nor an instance's name
    if options.get("interp_algo") in _SCALING_FLAGS:
        options["flags"] = _SCALING_FLAGS[options.pop("interp_algo")]
    for key in [key for key in options if key not in (*counterpart.same, *counterpart.renamed)]:
        dropped.append(f"{name}'s {key}={options.pop(key)}")
    if options.get("dir") in _TURNS_WITH_OWN_FILTER:
        return _TURNS_WITH_OWN_FILTER[options["dir"]]
    listed = ":".join(f"{counterpart.renamed.get(key, key)}={value}" for key, value in options.items())
    converted = "" if pixel_format == "same" or pixel_format.endswith("cuda") else f",format={pixel_format}"
    return f"{counterpart.name}{'' if is_fixed_chain else instance}{'=' if listed else ''}{listed}{converted}"
