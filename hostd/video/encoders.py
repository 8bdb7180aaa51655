"""One stream's NVENC settings, as the CPU encoder's.

Swapping the encoder's name is not enough: libx264 fails on `-preset p5`, and ignores `-cq` and so its quality target.
"""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction

# What NVENC reads that a CPU encoder rejects, ignores, or takes to mean something else.
NVENC_OPTIONS = frozenset(
    """
    preset tune profile level tier rc cq qp crf b minrate maxrate bufsize pix_fmt rc-lookahead surfaces gpu rgb_mode
    delay no-scenecut forced-idr b_adapt spatial-aq spatial_aq temporal-aq temporal_aq aq-strength zerolatency nonref_p
    strict_gop init_qpP init_qpB init_qpI qp_cb_offset qp_cr_offset weighted_pred b_ref_mode a53cc s12m_tc dpb_size
    multipass 2pass cbr cbr_padding highbitdepth ldkfs extra_sei intra-refresh single-slice-intra-refresh tf_level
    lookahead_level aud bluray-compat udu_sei max_slice_size constrained-encoding split_encode_mode coder unidir_b
    tile-rows tile-columns timing-info bf qmin qmax pass passlogfile
    global_quality g keyint_min sc_threshold force_key_frames refs r x264-params x265-params svtav1-params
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
_NUMBER = re.compile(
    r"(?P<digits>-?\d{1,20}(?:\.\d*)?(?:[eE]\+?\d{1,2})?)(?P<prefix>[kKMG]?)(?P<binary>i?)(?P<bytes>B?)"
)
_LEAST_BITRATE = 1000  # the CPU encoders count in kbit/s, and take 0 for none
_LARGEST_BUFFER_BITS = 2_000_000_000  # ffmpeg keeps it in 32 bits
_NVENC_GOP_FRAMES = 250
_EVERY_N_SECONDS = re.compile(r"expr:gte\(t,\s*n_forced\s*\*\s*(\d{1,3})(?:\.0*)?\)")
_TRUE = ("1", "true", "on")


@dataclass(frozen=True)
class CpuEncoder:
    name: str
    presets: tuple[str, ...]  # for p1 to p7
    parameters_option: str  # takes the settings for which ffmpeg has no option, as key=value:key=value
    profiles: dict[str, tuple[str, str | None]] = field(default_factory=dict)  # its name, and the format it implies
    same_options: tuple[str, ...] = ()
    usual_format: str | None = None
    most_quantiser: int = 51
    most_bitrate: float = math.inf
    most_references: int = 16
    most_fps: float = math.inf
    least_side: int = 2


_X26X_PRESETS = ("superfast", "veryfast", "veryfast", "faster", "fast", "medium", "slow")
_X264 = CpuEncoder(
    "libx264",
    _X26X_PRESETS,
    "x264-params",
    profiles={
        **{name: (name, "yuv420p") for name in ("baseline", "main", "high")},
        "high10": ("high10", "yuv420p10le"),
        "high422": ("high422", None),
        "high444p": ("high444", None),
    },
    same_options=("rc-lookahead", "a53cc", "aud", "bluray-compat", "intra-refresh", "udu_sei"),
    usual_format="yuv420p",  # from RGB, libx264 would choose 4:4:4, which most players cannot show
)
_X265 = CpuEncoder(
    "libx265",
    _X26X_PRESETS,
    "x265-params",
    profiles={"main": ("main", "yuv420p"), "main10": ("main10", "yuv420p10le")},
    most_references=6,  # with B-frames, more would break HEVC's limit of 8
)
_SVT_AV1 = CpuEncoder(
    "libsvtav1",
    ("12", "11", "10", "9", "8", "7", "6"),
    "svtav1-params",
    most_quantiser=63,
    most_bitrate=100e6,
    most_fps=240,
    least_side=64,
)

CPU_ENCODERS = {
    **dict.fromkeys(("h264_nvenc", "nvenc", "nvenc_h264"), _X264),
    **dict.fromkeys(("hevc_nvenc", "nvenc_hevc"), _X265),
    "av1_nvenc": _SVT_AV1,
}


@dataclass(frozen=True)
class CpuSettings:
    values: dict[str, str]
    unused: list[str]  # the names of the NVENC settings that have no counterpart
    cut_off: list[str]  # what lay beyond the CPU encoder's limits, as in "-b above 100000000"


def settings_for(encoder: CpuEncoder, nvenc: dict[str, str], *, filters_set_format: bool) -> CpuSettings:
    translation = _Translation(encoder, dict(nvenc))
    translation.speed_and_tuning()
    translation.rate_control()
    translation.keyframes()
    translation.frame_rate()
    translation.format(filters_set_format)
    translation.the_rest()
    return CpuSettings(translation.cpu, list(translation.left), translation.cut_off)


@dataclass
class _Translation:
    """Each step takes from `left` what it can express. What remains is dropped."""

    encoder: CpuEncoder
    left: dict[str, str]
    cpu: dict[str, str] = field(default_factory=dict)
    parameters: list[str] = field(default_factory=list)  # for the encoder's `parameters_option`
    cut_off: list[str] = field(default_factory=list)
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
        """The order is NVENC's own. It ignores -crf, so that counts only where nothing else sets the quality."""
        mode = self.left.pop("rc", "cbr" if self._take("cbr", *_TRUE) else "")
        for name in ("b", "cq", "maxrate", "bufsize", "global_quality"):
            self._take(name, "0", "0k", "0K", "0M")  # zero means not set
        for name in ("qp", "qmin", "qmax", "crf"):
            self._take(name, "-1")
        quantiser = self._first_given("qp", "global_quality")
        if self.is_lossless and self.encoder is _X265:
            self.parameters.append("lossless=1")
        elif self.is_lossless:
            self.cpu["qp"] = "0"
        elif mode == "constqp" or (quantiser and not mode):
            if quantiser := quantiser or self._first_given("init_qpP"):
                self.cpu["qp"] = self._quantiser(quantiser, self.encoder.most_quantiser)
        elif mode.startswith("cbr") and "b" in self.left:
            self.left["maxrate"] = self.left["b"]
            self._bitrate()
        elif "b" in self.left and "cq" not in self.left:
            self._bitrate()
        elif quality := self._first_given("cq", "global_quality", "crf"):
            crf = self._within(quality, self.left.pop(quality), 0, self.encoder.most_quantiser)
            self.cpu["crf"] = _rescaled(crf, 1) if self.encoder is _SVT_AV1 else crf
            self._cap()

    def keyframes(self) -> None:
        """NVENC starts a closed GOP every -g frames, and at a scene cut only when it looks ahead.

        Programs count on that to cut equal segments that each decode alone. x264 and x265 look for scene cuts
        by default, x265 leaves its GOPs open, and SVT-AV1 has an interval of its own.
        """
        if forced := self.left.pop("force_key_frames", None):
            self.cpu["force_key_frames"] = forced
            interval = _EVERY_N_SECONDS.fullmatch(forced)
            if interval and self.encoder is _SVT_AV1 and "g" not in self.left:  # FFmpeg 5 cannot force its keyframes
                self.parameters.append(f"keyint={interval[1]}s")
        self.cpu["g"] = self.left.pop("g", "-1")
        if (frames := _number(self.cpu["g"])) is not None and frames < 1:
            self.cpu["g"] = "1" if frames == 0 else str(_NVENC_GOP_FRAMES)
        for name in ("keyint_min", "sc_threshold"):  # NVENC ignores them
            self.left.pop(name, None)
        looks_ahead = (_number(self.left.get("rc-lookahead", "")) or 0) > 0
        follows_cuts = self.left.pop("no-scenecut", "0") not in _TRUE and looks_ahead
        self.left.pop("forced-idr", None)  # in a closed GOP, every keyframe is an IDR frame
        if self.encoder is not _SVT_AV1:
            self.cpu["forced-idr"] = "1"
            self.parameters += ["open-gop=0"] if follows_cuts else ["open-gop=0", "scenecut=0"]
        elif self.cpu["g"] == "1" and "b" in self.cpu:  # SVT-AV1 refuses a bitrate for keyframes alone
            self.left["b"] = self.cpu.pop("b")

    def frame_rate(self) -> None:
        """An encoder that refuses the rate is told its own highest. It still gets every frame, with its true time."""
        if "r" not in self.left:
            return
        self.cpu["r"] = self.left.pop("r")
        with suppress(ValueError, ArithmeticError):
            fps = float(Fraction(self.cpu["r"])) if "/" in self.cpu["r"] else _number(self.cpu["r"]) or 0
            if fps > self.encoder.most_fps:
                self.parameters.append(f"fps-num={self.encoder.most_fps}:fps-denom=1")
                if "b" in self.cpu:  # the same bits for each frame
                    self.cpu["b"] = _rescaled(self.cpu["b"], self.encoder.most_fps / fps)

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
            self.parameters.append(
                f"level-idc={_rescaled(level, 1 / 3) if level.isdecimal() and len(level) > 1 else level}"
            )

    def the_rest(self) -> None:
        self.cpu |= {name: self.left.pop(name) for name in self.encoder.same_options if name in self.left}
        for name, most in (("qmin", self.encoder.most_quantiser - 1), ("qmax", self.encoder.most_quantiser)):
            if name in self.left:
                self.cpu[name] = self._quantiser(name, most)
        if "refs" in self.left:
            self.cpu["refs"] = self._within("refs", self.left.pop("refs"), 0, self.encoder.most_references)
        if "bf" in self.left and not (self.encoder is _X265 and self.cpu.get("tune")):  # zerolatency has no B-frames
            self.cpu["bf"] = self.left.pop("bf")
        if self.encoder is _X264 and (coder := self._take("coder", "cabac", "cavlc", "ac", "vlc")):
            self.cpu["coder"] = coder
        # The command's own parameters for this CPU encoder come last, and so they win.
        own = self.left.pop(self.encoder.parameters_option, None)
        if parameters := ":".join(filter(None, [*self.parameters, own])):
            self.cpu[self.encoder.parameters_option] = parameters

    def _quantiser(self, name: str, most: int) -> str:
        """NVENC's AV1 quantisers go up to 255."""
        given = self.left.pop(name)
        return self._within(name, _rescaled(given, 63 / 255) if self.encoder is _SVT_AV1 else given, 0, most)

    def _bitrate(self) -> None:
        self.cpu["b"] = self._within("b", self.left.pop("b"), _LEAST_BITRATE, self.encoder.most_bitrate)
        self._cap()

    def _cap(self) -> None:
        """x264 and x265 ignore a maximum rate that has no buffer size. SVT-AV1 refuses most caps."""
        if "maxrate" in self.left and self.encoder is not _SVT_AV1:
            self.cpu["maxrate"] = rate = self.left.pop("maxrate")
            buffer_bits = self.left.pop("bufsize", _rescaled(rate, 2))
            self.cpu["bufsize"] = self._within("bufsize", buffer_bits, 0, _LARGEST_BUFFER_BITS)

    def _within(self, name: str, value: str, least: float, most: float) -> str:
        """What is not a number is for ffmpeg to complain of."""
        number = _number(value)
        if number is None or least <= number <= most:
            return value
        limit = f"{min(max(number, least), most):.0f}"
        self.cut_off.append(f"-{name} {'above' if number > most else 'below'} {limit}")
        return limit

    def _first_given(self, *names: str) -> str | None:
        return next((name for name in names if name in self.left), None)

    def _take(self, name: str, *values: str) -> str | None:
        return self.left.pop(name) if self.left.get(name) in values else None


def _number(text: str) -> float | None:
    """Read a number as ffmpeg does: 2.5M, 800Ki, or 1MB for eight million bits."""
    if not (parts := _NUMBER.fullmatch(text)):
        return None
    power = ("", "K", "M", "G").index(parts["prefix"].upper())
    return float(parts["digits"]) * math.pow(1024 if parts["binary"] else 1000, power) * (8 if parts["bytes"] else 1)


def _rescaled(text: str, factor: float) -> str:
    number = _number(text)
    return text if number is None else str(max(1, round(number * factor)))
