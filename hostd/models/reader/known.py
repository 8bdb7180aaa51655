"""The model files that hostd has seen, whose cached pages it may therefore drop."""

import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hostd.runner.folder import write_whole

_MOST_FILES = 4096


class KnownFiles:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._lock = threading.Lock()
        self.paths: list[str] = []  # in the order to drop them: the model used longest ago first, from its end
        with suppress(OSError, ValueError, TypeError):
            self.paths = [str(path) for path in json.loads(store.read_bytes())]

    def note(self, real_paths: Sequence[str]) -> None:
        with self._lock:
            newest = dict.fromkeys(reversed(real_paths))
            paths = [*(path for path in self.paths if path not in newest), *newest][-_MOST_FILES:]
            if paths != self.paths:
                self.paths = paths
                with suppress(OSError):  # a full disk is no reason to fail a load
                    write_whole(self._store, json.dumps(paths), survives_power_cut=False)
