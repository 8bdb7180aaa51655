"""`python -m hostd.models.reader STATE_FOLDER STORAGE_CONFIG`: JSON lines in and out, until its input ends."""

import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from hostd._paths import StateDir
from hostd.core.loads import Readahead
from hostd.errors import HostdError
from hostd.machine import prctl
from hostd.machine.mounts import mount_of
from hostd.machine.threads import start_daemon_thread
from hostd.models.model import ModelQuery, Weights, find_weights
from hostd.models.readahead.windows import Tunings
from hostd.models.reader.eviction import Evictor
from hostd.models.reader.known import KnownFiles
from hostd.models.reader.links import Links
from hostd.models.reader.load import Load
from hostd.models.reader.open_files import OpenFiles
from hostd.models.stores import own_hub_cache
from hostd.runner.folder import as_json

_REPORT_GAP_S = 0.25


class Reader:
    def __init__(self, state: StateDir, storage: dict[str, Any]) -> None:
        self._open_files = OpenFiles(Links(storage["mounts"]))
        self._known = KnownFiles(state.known_models)
        self._tunings = Tunings(state.tunings)
        self._evictor = Evictor([str(own_hub_cache()), *storage["model_folders"]])
        self._loads: dict[int, Load] = {}
        self._output = threading.Lock()

    def take(self, call: int, verb: str, given: dict[str, Any]) -> None:
        """This thread never touches storage."""
        if verb == "load":
            load = Load(given["files"], Readahead(**given["readahead"]), drops_behind=given["drops_behind"])
            self._loads[call] = load
            load.roots, load.room_bytes = given["roots"], given["room_bytes"]
            start_daemon_thread(partial(self._run, call, load))
        elif verb == "steer":
            self._steer(self._loads.get(call), **given)
        else:
            start_daemon_thread(partial(self._answer, call, partial(getattr(self, f"_{verb}"), **given)))

    def report_for_ever(self) -> None:
        while True:
            time.sleep(_REPORT_GAP_S)
            for call, load in list(self._loads.items()):
                self._send(call, progress=load.record())

    def _steer(self, load: Load | None, roots: list[int], room_bytes: int | None, stop: bool) -> None:
        if load:
            load.roots, load.room_bytes = roots, room_bytes
            if stop:
                load.stop()

    def _run(self, call: int, load: Load) -> None:
        def on_end() -> None:
            del self._loads[call]
            self._send(call, result=load.record())

        try:
            load.run(self._open_files, self._tunings, self._known.note, on_end)
        except Exception:
            traceback.print_exc()

    def _find(self, **query: Any) -> Weights:
        weights = find_weights(ModelQuery(**query))
        self._known.note(list(map(os.path.realpath, weights.files)))
        return weights

    def _evict(self, free_bytes: int, least_free_bytes: int | None = None) -> int:
        least_free_bytes = free_bytes if least_free_bytes is None else least_free_bytes
        return self._evictor.evict(self._known.paths, self._open_files.paths(), free_bytes, least_free_bytes)

    def _tune(self, query: dict[str, Any], window_bytes: int) -> object:
        weights = self._find(**query)
        return self._tunings.save(mount_of(os.path.realpath(weights.files[0])), weights.format, window_bytes)

    def _answer(self, call: int, work: Callable[[], object]) -> None:
        try:
            self._send(call, result=work())
        except HostdError as error:
            self._send(call, error=str(error))
        except Exception as error:
            traceback.print_exc()
            self._send(call, error=f"hostd could not look at the model: {error!r}")

    def _send(self, call: int, **message: object) -> None:
        with self._output:
            print(as_json({"call": call, **message}), flush=True)


def main() -> NoReturn:
    prctl.set_name("hostd-reader")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # the daemon has gone
    reader = Reader(StateDir(Path(sys.argv[1])), json.loads(sys.argv[2]))
    start_daemon_thread(reader.report_for_ever)
    with suppress(ConnectionResetError):  # the daemon has gone, with an answer unread
        for line in sys.stdin:
            reader.take(*json.loads(line))
    os._exit(0)  # without waiting for the streams


main()
