"""The config's `storage`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from hostd._validation import Model, Size, Text
from hostd.core.units import MIB


def _folder(text: str) -> str:
    path = Path(text).expanduser() if text.partition("/")[0] == "~" else Path(text)
    if not path.is_absolute():
        raise ValueError("should be an absolute path")
    return str(path)


def _worth_reading_at(bytes_per_s: int) -> int:
    if bytes_per_s < MIB // 2:
        raise ValueError("is too slow to load a model; write the bytes a second with a unit, such as '50MB/s'")
    return bytes_per_s


_Folder = Annotated[Text, AfterValidator(_folder)]
_Rate = Annotated[
    Size,
    BeforeValidator(lambda rate: rate.strip().lower().removesuffix("/s") if isinstance(rate, str) else rate),
    AfterValidator(_worth_reading_at),
]


class MountConfig(Model):
    streams: Annotated[int, Field(ge=1, le=64)] | None = None
    bandwidth: _Rate | None = None


class StorageConfig(Model):
    mounts: dict[_Folder, MountConfig] = Field(default_factory=dict)
    model_folders: list[_Folder] = Field(default_factory=list)
    drop_caches: list[Text] | None = None
