"""Records of encodes that ran with no daemon, kept until one can take them in."""

import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hostd.machine.shortages import raise_if_shortage
from hostd.runner.folder import Launch, Result, as_json, from_json, write_whole


@dataclass(frozen=True)
class Spool:
    path: Path

    def add(self, launch: Launch, result: Result) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        record = as_json({"launch": launch, "result": result})
        write_whole(self.path / f"{time.time_ns()}-{os.getpid()}.json", record, survives_power_cut=True)

    def drain(self) -> Iterator[tuple[Launch, Result]]:
        """Yield each record, oldest first, and remove it once the caller has dealt with it."""
        for file in sorted(self.path.glob("*.json")):
            try:
                record = json.loads(file.read_bytes())
                launch, result = from_json(Launch, record["launch"]), from_json(Result, record["result"])
            except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
                raise_if_shortage(error)
                file.rename(file.with_suffix(".unreadable"))
                continue
            yield launch, result
            file.unlink()
