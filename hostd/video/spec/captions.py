"""The scenes' captions as an ASS subtitle file, in which they show exactly as typed."""

from hostd.video.spec.model import Spec
from hostd.video.spec.timeline import Timeline

CAPTIONS_FILE = "captions.ass"

_HEADER = """[Script Info]
ScriptType: v4.00+
PlayResX: {width}
PlayResY: {height}
ScaledBorderAndShadow: yes

[V4+ Styles]
Format: Name,Fontname,Fontsize,PrimaryColour,OutlineColour,BorderStyle,Outline,Alignment,MarginL,MarginR,MarginV
Style: Default,sans-serif,{font_size},&H00FFFFFF,&H00000000,1,{outline:g},2,{margin},{margin},{margin}

[Events]
Format: Layer, Start, End, Style, Text
"""
# Braces would start a style. A backslash has no escape, but a word joiner after it stops it from starting one.
_ESCAPES = str.maketrans({"{": "\\{", "}": "\\}", "\\": "\\\u2060", "\n": "\\N", "\r": ""})


def captions_text(spec: Spec, timeline: Timeline) -> str | None:
    """Each caption changes halfway through its scene's transitions."""
    lines = []
    for index, shot in enumerate(timeline.shots):
        if shot.scene.caption:
            start_s = shot.start_s + shot.overlap_s / 2
            end_s = shot.start_s + shot.duration_s - timeline.overlap_after_s(index) / 2
            text = shot.scene.caption.strip().translate(_ESCAPES)
            lines.append(f"Dialogue: 0,{_clock(start_s)},{_clock(end_s)},Default,{text}\n")
    width, height = spec.size
    font_size = min(width, height) // 18
    header = _HEADER.format(width=width, height=height, font_size=font_size, outline=font_size / 20, margin=font_size)
    return header + "".join(lines) if lines else None


def _clock(time_s: float) -> str:
    minutes, centiseconds = divmod(int(time_s * 100), 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{centiseconds / 100:05.2f}"
