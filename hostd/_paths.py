"""Where hostd keeps its files. The daemon and its clients find them the same way."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from hostd.errors import HostdError


@dataclass(frozen=True)
class StateDir:
    path: Path

    @classmethod
    def find(cls, given: str | os.PathLike[str] | None = None) -> "StateDir":
        chosen = given or os.environ.get("HOSTD_STATE_DIR")
        base = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        return cls((Path(chosen) if chosen else base / "hostd").absolute())

    @property
    def socket(self) -> Path:
        return self.path / "hostd.sock"

    @property
    def token(self) -> Path:
        return self.path / "token"

    @property
    def database(self) -> Path:
        return self.path / "hostd.db"

    @property
    def lock(self) -> Path:
        return self.path / "hostd.lock"

    @property
    def ffmpeg_name(self) -> Path:
        """Holds the config's `ffmpeg`, for the drop-in to read while the daemon is down."""
        return self.path / "ffmpeg-name"

    @property
    def spool(self) -> Path:
        """Holds the records of encodes that ran while the daemon was down."""
        return self.path / "spool"

    @property
    def known_models(self) -> Path:
        """Lists the model files whose cached pages hostd may drop."""
        return self.path / "known-models.json"

    @property
    def tunings(self) -> Path:
        return self.path / "tunings.json"

    @property
    def schedules(self) -> Path:
        """Holds what each schedule last did."""
        return self.path / "schedules.json"

    @property
    def black_box(self) -> Path:
        """Holds the last minutes of readings, to be read after a freeze."""
        return self.path / "black-box"

    @property
    def services(self) -> Path:
        """Holds a folder, with a log, for each service that hostd runs by its command."""
        return self.path / "services"

    @property
    def jobs(self) -> Path:
        return self.path / "jobs"

    def service(self, name: str) -> Path:
        return self.services / quote(name, safe=" ").replace(".", "%2E")

    def job(self, job_id: str) -> Path:
        return self.jobs / job_id


def current_folder() -> str:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        raise HostdError("the current folder has been deleted; change to one that exists") from None


def config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def default_config() -> Path:
    return config_home() / "hostd/config.yaml"
