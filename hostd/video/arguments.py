"""An ffmpeg command line as ffmpeg reads it: options, each belonging to the input or output that follows."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

COMPLEX_GRAPHS = ("filter_complex", "lavfi")

_OTHER_MEDIA = re.compile(r"[asdt](:|$)")
# Every other option takes a value. Each of these may also be written with `no` in front.
_SWITCHES = frozenset(
    """
    y n stdin stats hide_banner report benchmark benchmark_all dump hex xerror debug_ts psnr vstats qphist
    ignore_unknown copy_unknown recast_media copyts start_at_zero auto_conversion_filters print_graphs
    re accurate_seek find_stream_info autorotate autoscale display_hflip display_vflip
    vn an sn dn shortest bitexact copyinkf force_fps fix_sub_duration fix_sub_duration_heartbeat
    """.split()  # noqa: SIM905
)
_SWITCHES_ONLY_SINCE_7 = ("-autorotate", "-autoscale")  # older versions of ffmpeg take 0 or 1
# These print something and exit.
_QUERIES = frozenset(
    """
    h ? help -help L license version buildconf formats muxers demuxers devices codecs decoders encoders bsfs protocols
    filters pix_fmts layouts sample_fmts dispositions colors hwaccels sources sinks
    """.split()  # noqa: SIM905
)
_ALIASES = {
    "vcodec": ("c", "v"),
    "codec": ("c", ""),
    "vf": ("filter", "v"),
    "vb": ("b", "v"),
    "vprofile": ("profile", "v"),
}


@dataclass(frozen=True)
class Option:
    flag: str  # as typed, such as `-c:v:0`
    value: str | None = None

    @classmethod
    def of(cls, name: str, stream: str, value: str) -> "Option":
        return cls(f"-{name}:{stream}" if stream else f"-{name}", value)

    @property
    def name(self) -> str:
        typed = self.flag[1:].partition(":")[0]
        return _ALIASES.get(typed, (typed,))[0]

    @property
    def stream(self) -> str:
        """The stream specifier, which is empty for all streams."""
        typed, _, stream = self.flag[1:].partition(":")
        return stream or _ALIASES.get(typed, ("", ""))[1]

    @property
    def may_be_for_video(self) -> bool:
        return not _OTHER_MEDIA.match(self.stream)

    def words(self) -> list[str]:
        return [self.flag] if self.value is None else [self.flag, self.value]


@dataclass(frozen=True)
class File:
    url: str
    is_input: bool
    options: tuple[Option, ...] = ()

    @property
    def video_filters(self) -> list[Option]:
        return [each for each in self.options if each.name == "filter" and each.may_be_for_video]

    @property
    def video_codecs(self) -> list[Option]:
        """The codec options that may be for video. One with a bare index is so only if it names NVENC."""
        codecs = (each for each in self.options if each.name == "c")
        return [each for each in codecs if each.stream[:1] in ("", "v", "V") or "nvenc" in (each.value or "")]

    def value(self, name: str) -> str | None:
        return next((option.value for option in reversed(self.options) if option.name == name), None)

    def with_options(self, options: Iterable[Option]) -> "File":
        return replace(self, options=tuple(options))


@dataclass(frozen=True)
class Arguments:
    files: tuple[File, ...]
    trailing: tuple[Option, ...] = ()

    @property
    def inputs(self) -> list[File]:
        return [file for file in self.files if file.is_input]

    @property
    def outputs(self) -> list[File]:
        return [file for file in self.files if not file.is_input]

    @property
    def options(self) -> list[Option]:
        """All of them. A global option may stand anywhere."""
        return [*(option for file in self.files for option in file.options), *self.trailing]

    @property
    def makes_nothing(self) -> bool:
        return not self.outputs or self.has(*_QUERIES)

    def has(self, *names: str) -> bool:
        return any(option.name in names for option in self.options)

    def values(self, *names: str) -> list[str]:
        return [option.value or "" for option in self.options if option.name in names]

    def with_outputs(self, change: Callable[[File], File]) -> "Arguments":
        return replace(self, files=tuple(file if file.is_input else change(file) for file in self.files))

    def with_options(self, change: Callable[[Iterable[Option]], Iterable[Option]]) -> "Arguments":
        files = tuple(file.with_options(change(file.options)) for file in self.files)
        return Arguments(files, tuple(change(self.trailing)))

    def words(self) -> list[str]:
        words: list[str] = []
        for file in self.files:
            words += [word for option in file.options for word in option.words()]
            words += ["-i"] if file.is_input else ["--"] if _is_option(file.url) else []
            words.append(file.url)
        return words + [word for option in self.trailing for word in option.words()]


def parse_arguments(words: Sequence[str]) -> Arguments:
    """Split any command line without losing a word. What is wrong with it is for ffmpeg to say."""
    files: list[File] = []
    options: list[Option] = []
    remaining = deque(words)
    while remaining:
        word = remaining.popleft()
        name = Option(word).name
        takes_value = _is_option(word) and not {name, name.removeprefix("no")} & _SWITCHES
        takes_value |= word in _SWITCHES_ONLY_SINCE_7 and bool(remaining) and remaining[0] in ("0", "1")
        value = remaining.popleft() if takes_value and remaining else None
        if _is_option(word) and (word not in ("-i", "--") or value is None):
            options.append(Option(word, value))
        else:
            files.append(File(word if value is None else value, word == "-i", tuple(options)))
            options = []
    return Arguments(tuple(files), tuple(options))


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"
