"""The terms of an encode, and the record of each try at it."""

from dataclasses import dataclass, field
from enum import StrEnum

ATTEMPTS_KEPT = 20  # a stream makes one at every restart


class Mode(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    NVENC = "nvenc"  # wait for it, and never fall back


class Cause(StrEnum):
    """Why an attempt made no video."""

    NOT_ADMITTED = "not_admitted"
    NOT_BUILT_IN = "not_built_in"
    NO_DRIVER = "no_driver"
    OLD_DRIVER = "old_driver"
    SESSION_LIMIT = "session_limit"
    OUT_OF_MEMORY = "out_of_memory"
    UNSUPPORTED = "unsupported"
    NO_DEVICE = "no_device"
    FAILED_MID_ENCODE = "failed_mid_encode"
    FAILED_TO_OPEN = "failed_to_open"
    OTHER = "other"  # nothing points at the GPU


@dataclass(frozen=True)
class Encode:
    """How the next attempt is to be made."""

    mode: str = Mode.AUTO
    width: int = 1920
    height: int = 1080
    is_on_gpu: bool = False
    encoder: str | None = None
    threads: int | None = None  # set when memory is tight
    duration_s: float | None = None  # known for a render spec
    is_stream: bool = False


@dataclass(frozen=True)
class Attempt:
    encoder: str | None  # None when the command leaves the choice to ffmpeg
    command: list[str]
    exit_code: int | None = None
    cause: str | None = None
    detail: str | None = None
    is_test: bool = False  # the half-second test encode
    started_at: float | None = None
    duration_s: float | None = None
    speed: float | None = None  # as a multiple of real time
    peak_bytes: int | None = None
    dropped_options: list[str] = field(default_factory=list)

    @property
    def blames_gpu(self) -> bool:
        return self.cause is not None and (self.is_test or self.cause != Cause.OTHER)
