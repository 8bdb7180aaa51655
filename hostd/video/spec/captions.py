"""The scenes' captions as an ASS subtitle file, in which they show exactly as typed."""

from hostd.video.spec.model import Caption, Spec
from hostd.video.spec.timeline import Timeline

CAPTIONS_FILE = "captions.ass"

_FILE = """[Script Info]
ScriptType: v4.00+
PlayResX: {width}
PlayResY: {height}
ScaledBorderAndShadow: yes

[V4+ Styles]
Format: Name,Fontname,Fontsize,PrimaryColour,OutlineColour,BackColour,BorderStyle,Outline,Shadow,Alignment,\
MarginL,MarginR,MarginV
{styles}
[Events]
Format: Layer, Start, End, Style, Text
{lines}"""
_WHITE, _BLACK, _BOX_COLOUR = "&H00FFFFFF", "&H00000000", "&H40000000"  # the first byte is transparency
# ASS numbers the positions as on a keypad.
_KEYPAD = ("bottom-left", "bottom", "bottom-right", "left", "center", "right", "top-left", "top", "top-right")
# Braces would start a style. A backslash has no escape, but a word joiner after it stops it from starting one.
_ESCAPES = str.maketrans({"{": "\\{", "}": "\\}", "\\": "\\\u2060", "\n": "\\N", "\r": ""})


def captions_text(spec: Spec, timeline: Timeline) -> str | None:
    """Each caption changes halfway through its scene's transitions."""
    styles, lines = [], []
    for index, shot in enumerate(timeline.shots):
        if shot.scene.caption:
            start_s = shot.start_s + shot.overlap_s / 2
            end_s = shot.start_s + shot.duration_s - timeline.overlap_after_s(index) / 2
            text = shot.scene.caption.text.strip().translate(_ESCAPES)
            styles.append(f"Style: Scene{index},{_style(shot.scene.caption, spec)}\n")
            lines.append(f"Dialogue: 0,{_clock(start_s)},{_clock(end_s)},Scene{index},{text}\n")
    width, height = spec.size
    return _FILE.format(width=width, height=height, styles="".join(styles), lines="".join(lines)) if lines else None


def _style(caption: Caption, spec: Spec) -> str:
    usual, shorter_side = spec.captions, min(spec.size)
    margin = shorter_side // 18
    size = caption.size or usual.size or f"{max(1, margin)}px"
    font_size = shorter_side * float(size[:-1]) / 100 if size.endswith("%") else float(size.removesuffix("px"))
    alignment = _KEYPAD.index(caption.position or usual.position or "bottom") + 1
    has_box = usual.box if caption.box is None else caption.box
    # libass's border style 4 is one box behind all the lines, padded by Shadow. Style 3's overlap in dark stripes.
    border = f"4,0,{min(font_size / 4, margin):g}" if has_box else f"1,{font_size / 20:g},0"
    return f"sans-serif,{font_size:g},{_WHITE},{_BLACK},{_BOX_COLOUR},{border},{alignment},{margin},{margin},{margin}"


def _clock(time_s: float) -> str:
    minutes, centiseconds = divmod(int(time_s * 100), 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{centiseconds / 100:05.2f}"
