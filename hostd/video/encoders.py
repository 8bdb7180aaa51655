"""One stream's NVENC settings, as the CPU encoder's.

Swapping the encoder's name is not enough: libx264 fails on `-preset p5`, and ignores `-cq` and so its quality target.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field

# What NVENC reads that a CPU encoder rejects, ignores, or takes to mean something else.
NVENC_OPTIONS = frozenset(
    """
    preset tune profile level tier rc cq qp crf b minrate maxrate bufsize pix_fmt rc-lookahead surfaces gpu rgb_mode
    delay no-scenecut forced-idr b_adapt spatial-aq spatial_aq temporal-aq temporal_aq aq-strength zerolatency nonref_p
    strict_gop init_qpP init_qpB init_qpI qp_cb_offset qp_cr_offset weighted_pred b_ref_mode a53cc s12m_tc dpb_size
    multipass 2pass cbr cbr_padding highbitdepth ldkfs extra_sei intra-refresh single-slice-intra-refresh tf_level
    lookahead_level aud bluray-compat udu_sei max_slice_size constrained-encoding split_encode_mode coder unidir_b
    tile-rows tile-columns timing-info bf qmin qmax pass passlogfile
    """.split()  # noqa: SIM905
)

_OLD_PRESETS = {
    "default": "p4",
    "slow": "p7",
    "medium": "p4",
    "fast": "p1",
    "hp": "p1",
    "hq": "p7",
    "bd": "p5",
    "ll": "p4",
    "llhq": "p7",
    "llhp": "p1",
    "lossless": "p4",
    "losslesshp": "p1",
}
_PIXEL_FORMATS = {
    **dict.fromkeys(("nv12", "bgr0", "bgra", "rgb0", "rgba"), "yuv420p"),  # NVENC turns RGB into 4:2:0 itself
    **dict.fromkeys(("p010", "p010le", "p016", "p016le", "x2rgb10le", "x2bgr10le"), "yuv420p10le"),
    **dict.fromkeys(("p210", "p210le", "p216le"), "yuv422p10le"),
    "nv16": "yuv422p",
    "yuv444p16le": "yuv444p10le",
}
_BITRATE = re.compile(r"(\d+(?:\.\d+)?)([kKMG]?i?B?)")
_TRUE = ("1", "true", "on")


@dataclass(frozen=True)
class CpuEncoder:
    name: str
    presets: tuple[str, ...]  # for p1 to p7
    profiles: dict[str, tuple[str, str | None]] = field(default_factory=dict)  # its name, and the format it implies
    same_options: tuple[str, ...] = ()
    usual_format: str | None = None


_X26X_PRESETS = ("superfast", "veryfast", "veryfast", "faster", "fast", "medium", "slow")
_X264 = CpuEncoder(
    "libx264",
    _X26X_PRESETS,
    profiles={
        **{name: (name, "yuv420p") for name in ("baseline", "main", "high")},
        "high10": ("high10", "yuv420p10le"),
        "high422": ("high422", None),
        "high444p": ("high444", None),
    },
    same_options=("rc-lookahead", "forced-idr", "a53cc", "aud", "bluray-compat", "intra-refresh", "udu_sei"),
    usual_format="yuv420p",  # from RGB, libx264 would choose 4:4:4, which most players cannot show
)
_X265 = CpuEncoder(
    "libx265",
    _X26X_PRESETS,
    profiles={"main": ("main", "yuv420p"), "main10": ("main10", "yuv420p10le")},
    same_options=("forced-idr",),
)
_SVT_AV1 = CpuEncoder("libsvtav1", ("12", "11", "10", "9", "8", "7", "6"))

CPU_ENCODERS = {
    **dict.fromkeys(("h264_nvenc", "nvenc", "nvenc_h264"), _X264),
    **dict.fromkeys(("hevc_nvenc", "nvenc_hevc"), _X265),
    "av1_nvenc": _SVT_AV1,
}


def settings_for(
    encoder: CpuEncoder, nvenc: dict[str, str], *, filters_set_format: bool
) -> tuple[dict[str, str], list[str]]:
    """Return the CPU encoder's settings, and the names of the NVENC settings that have no counterpart."""
    translation = _Translation(encoder, dict(nvenc))
    translation.speed_and_tuning()
    translation.rate_control()
    translation.format(filters_set_format)
    translation.the_rest()
    if translation.x265_parameters:
        translation.cpu["x265-params"] = ":".join(translation.x265_parameters)
    return translation.cpu, list(translation.left)


@dataclass
class _Translation:
    """Each step takes from `left` what it can express. What remains is dropped."""

    encoder: CpuEncoder
    left: dict[str, str]
    cpu: dict[str, str] = field(default_factory=dict)
    x265_parameters: list[str] = field(default_factory=list)
    is_lossless: bool = False

    def speed_and_tuning(self) -> None:
        preset = self.left.get("preset", "p4")
        level = re.fullmatch(r"p([1-7])", _OLD_PRESETS.get(preset, preset))
        self.cpu["preset"] = self.encoder.presets[int(level[1]) - 1 if level else 3]
        if level:
            self.left.pop("preset", None)
        self._take("tune", "hq", "uhq")  # what CPU encoders do anyway
        if self.encoder is not _SVT_AV1:
            if any([self._take("tune", "ll", "ull"), self._take("zerolatency", *_TRUE), preset.startswith("ll")]):
                self.cpu["tune"] = "zerolatency"
            self.is_lossless = bool(self._take("tune", "lossless")) or preset.startswith("lossless")
            self.is_lossless |= bool(self._take("qp", "0"))

    def rate_control(self) -> None:
        mode = self.left.pop("rc", "cbr" if self._take("cbr", *_TRUE) else "")
        for name in ("b", "cq", "maxrate", "bufsize"):
            self._take(name, "0", "0k", "0K", "0M")  # zero means not set
        if self.is_lossless and self.encoder is _X265:
            self.x265_parameters.append("lossless=1")
        elif self.is_lossless:
            self.cpu["qp"] = "0"
        elif mode == "constqp" or ("qp" in self.left and not mode):
            self._constant_quantiser(self.left.pop("qp", None) or self.left.pop("init_qpP", None))
        elif mode.startswith("cbr") and "b" in self.left:
            self.cpu["b"] = self.left.pop("b")
            self.left["maxrate"] = self.cpu["b"]
            self._cap()
        elif quality := self.left.pop("cq", None) or self.left.pop("crf", None):
            self.cpu["crf"] = _rescaled(quality, 1) if self.encoder is _SVT_AV1 else quality
            self._cap()
        elif "b" in self.left:
            self.cpu["b"] = self.left.pop("b")
            self._cap()

    def format(self, filters_set_format: bool) -> None:
        profile, implied_format = self.encoder.profiles.get(self.left.get("profile", ""), (None, None))
        self._take("pix_fmt", "cuda")
        usual_format = None if profile or filters_set_format else self.encoder.usual_format
        if pixel_format := self.left.pop("pix_fmt", None) or implied_format or usual_format:
            self.cpu["pix_fmt"] = _PIXEL_FORMATS.get(pixel_format, pixel_format)
        # NVENC raises the profile to suit the picture, where a CPU encoder fails.
        suits_format = implied_format in (None, self.cpu.get("pix_fmt")) or self.cpu.get("pix_fmt") == "yuv420p"
        if profile and suits_format and not self.is_lossless:
            self.cpu["profile"] = profile
            del self.left["profile"]
        self._take("level", "auto", "0")
        if "level" in self.left and self.encoder is _X264:
            self.cpu["level"] = self.left.pop("level")
        elif "level" in self.left and self.encoder is _X265 and not (self.is_lossless or "qp" in self.cpu):
            level = self.left.pop("level")  # a bare number from 30 up is thirty times the level
            self.x265_parameters.append(
                f"level-idc={_rescaled(level, 1 / 3) if level.isdecimal() and len(level) > 1 else level}"
            )

    def the_rest(self) -> None:
        self.cpu |= {name: self.left.pop(name) for name in self.encoder.same_options if name in self.left}
        for name in ("qmin", "qmax"):
            if name in self.left:
                limit = self.left.pop(name)
                self.cpu[name] = _rescaled(limit, 63 / 255) if self.encoder is _SVT_AV1 else limit
        if "bf" in self.left and not (self.encoder is _X265 and self.cpu.get("tune")):  # zerolatency has no B-frames
            self.cpu["bf"] = self.left.pop("bf")
        if self.encoder is _X264:
            if coder := self._take("coder", "cabac", "cavlc", "ac", "vlc"):
                self.cpu["coder"] = coder
            if self._take("no-scenecut", *_TRUE):
                self.cpu["sc_threshold"] = "0"
        elif self.encoder is _X265 and self._take("no-scenecut", *_TRUE):
            self.x265_parameters.append("scenecut=0")

    def _constant_quantiser(self, quantiser: str | None) -> None:
        if quantiser and self.encoder is _SVT_AV1:
            self.cpu["qp"] = _rescaled(quantiser, 63 / 255)
        elif quantiser:
            self.cpu["qp"] = quantiser

    def _cap(self) -> None:
        """x264 and x265 ignore a maximum rate that has no buffer size. SVT-AV1 refuses most caps."""
        if "maxrate" in self.left and self.encoder is not _SVT_AV1:
            self.cpu["maxrate"] = rate = self.left.pop("maxrate")
            number = _BITRATE.fullmatch(rate)
            doubled = f"{2 * float(number[1]):.10g}{number[2]}" if number else rate
            self.cpu["bufsize"] = self.left.pop("bufsize", doubled)

    def _take(self, name: str, *values: str) -> str | None:
        return self.left.pop(name) if self.left.get(name) in values else None


def _rescaled(number: str, factor: float) -> str:
    with suppress(ValueError, OverflowError):
        return str(max(1, round(float(number) * factor)))
    return number
