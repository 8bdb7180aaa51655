"""Finding the filters in a graph as ffmpeg does, and adding to one. What is not added is kept to the letter."""

import re
from collections.abc import Iterator

# A backslash protects the next character, and single quotes protect all between them.
PROTECTED = r"\\.|'[^']*'?"
_LABELS = r"(?:\s*\[[^\]]*\])*+"
_FILTER = re.compile(
    rf"""(?P<inputs>{_LABELS}\s*+)
         (?P<filter>
             (?P<quote>'?)(?P<name>\w++)(?P<id>@[\w.-]++)?(?P=quote)
             (?:\s*+=(?P<options>(?:{PROTECTED}|[^\[\],;])*+))?
         )
         (?P<outputs>{_LABELS})\s*+(?P<link>[,;]|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_LABEL = re.compile(r"\[[^\]]*\]")
# A graph does not say which of its outputs are video. These are the video filters that graphs commonly end in.
_VIDEO_FILTERS = frozenset(
    """
    null copy split format scale zscale scale2ref crop pad overlay hstack vstack xstack xfade blend tile fade fps
    framerate minterpolate setpts setsar setdar setparams trim tpad loop select reverse yadif bwdif transpose rotate
    hflip vflip subtitles ass drawtext drawbox zoompan perspective eq hue lut3d unsharp gblur boxblur chromakey tonemap
    colorspace thumbnail bilateral showwaves showspectrum
    """.split()  # noqa: SIM905
)
_CONCAT_VIDEO_COUNT = re.compile(r"\bv=(\d{1,3})\b|^\d+:(\d{1,3})\b")


def filters_in(graph: str) -> Iterator[re.Match[str]]:
    """Stop at the first that is malformed, which is for ffmpeg to complain of."""
    position = 0
    while match := _FILTER.match(graph, position):
        yield match
        position = match.end()


def with_chain_first(graph: str, chain: str) -> str:
    """Return a graph of one input whose frames pass through `chain` first."""
    label = _loose_label(graph, "inputs", "outputs")
    return _led_by(graph, f"{chain}{label};" if label else f"{chain},")


def with_chain_last(graph: str, chain: str) -> str:
    """Return a graph of one output whose frames pass through `chain` last."""
    label = _loose_label(graph, "outputs", "inputs")
    return f"{_without_last_link(graph)}{f';{label}' if label else ','}{chain}"


def with_chain_after_input(graph: str, input_index: int, chain: str) -> str:
    """Return a complex graph in which one input's video passes through `chain` first."""
    label = re.compile(rf"\[{input_index}(?::[vV])?(?::0)?\]")
    feeds: list[str] = []
    pieces, copied_to = [], 0
    for match in filters_in(graph):
        for used in label.finditer(graph, *match.span("inputs")):
            renamed = f"[decoded{input_index}_{len(feeds)}]"
            feeds.append(f"{used[0]}{chain}{renamed};")
            pieces += [graph[copied_to : used.start()], renamed]
            copied_to = used.end()
    return _led_by("".join(pieces) + graph[copied_to:], "".join(feeds))


def with_chain_before_output(graph: str, label: str | None, chain: str) -> str:
    """Return a complex graph in which the output with that label, or with none, passes through `chain` last.

    An output that is not known to be video is left alone.
    """
    for match in reversed(list(filters_in(graph))):
        outputs = list(_LABEL.finditer(graph, *match.span("outputs")))
        if label is None and _is_unlabelled_output(match) and match["name"] in _VIDEO_FILTERS - {"split", "scale2ref"}:
            graph = f"{graph[: match.end('filter')]},{chain}{graph[match.end('filter') :]}"
        for output in outputs:
            if output[0] != label:
                continue
            if output not in outputs[: _video_output_count(match)]:
                return graph  # an earlier use of the label is a link inside the graph
            renamed = f"[unencoded_{label[1:]}"
            graph = _without_last_link(graph[: output.start()] + renamed + graph[output.end() :])
            return f"{graph};{renamed}{chain}{label}"
    return graph


def has_unlabelled_output(graph: str) -> bool:
    """ffmpeg puts such an output in the first file, without a -map."""
    return any(map(_is_unlabelled_output, filters_in(graph)))


def _is_unlabelled_output(match: re.Match[str]) -> bool:
    return not match["outputs"] and match["link"] != "," and match["name"] != "sws_flags"


def _video_output_count(match: re.Match[str]) -> int | None:
    """Return how many of a filter's first outputs are video, or None for all."""
    if match["name"] == "concat":
        count = _CONCAT_VIDEO_COUNT.search(match["options"] or "")
        return int(count[1] or count[2]) if count else 1
    return None if match["name"] in _VIDEO_FILTERS else 0


def _led_by(graph: str, start: str) -> str:
    first = next(filters_in(graph), None)
    at = first.end() if first and first["name"] == "sws_flags" else 0  # not a filter, and it must stay in front
    return graph[:at] + start + graph[at:]


def _loose_label(graph: str, side: str, other_side: str) -> str | None:
    """Return the label, such as [in] or [out], that joins no two filters."""
    found = list(filters_in(graph))
    joined = {label for match in found for label in _LABEL.findall(match[other_side])}
    return next((label for match in found for label in _LABEL.findall(match[side]) if label not in joined), None)


def _without_last_link(graph: str) -> str:
    """Newer versions of ffmpeg let a graph end in a comma or a semicolon."""
    last = next(reversed(list(filters_in(graph))), None)
    return graph[: last.start("link")] if last and not graph[last.end() :].strip() else graph
