"""The trials of `hostd tune`. Each load is an ordinary job, so it waits its turn and is read ahead like any other."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Any

from hostd import replies
from hostd.cli import tune_probes as probes
from hostd.client import Client
from hostd.client.messages import wait_for
from hostd.core.units import GIB, MIB, format_size
from hostd.errors import HostdError
from hostd.machine.mounts import mount_of
from hostd.models import page_cache

_USUAL_WINDOWS = (64 * MIB, 256 * MIB, GIB, 4 * GIB)
_NEAR_THE_BEST = 1.1
_SAMPLE_BYTES = 8 * GIB  # the built-in loader takes the first shards only, up to about this much
_LEAST_MODEL_BYTES = 2 * _USUAL_WINDOWS[0]  # below this, a trial times the loader's start and not the storage
_BUILT_IN_CLAIM_BYTES = 64 * MIB
_POLL_S = 0.05


@dataclass
class Trials:
    """All that was measured of one window."""

    window_bytes: int
    cold_s: list[float] = field(default_factory=list)
    warm_s: list[float] = field(default_factory=list)
    concurrent_s: list[float] = field(default_factory=list)
    reader_delays_s: list[float] = field(default_factory=list)


def smallest_near_the_best(trials: Sequence[Trials]) -> Trials:
    best_s = min(median(each.cold_s) for each in trials)
    near = (each for each in trials if median(each.cold_s) <= best_s * _NEAR_THE_BEST)
    return min(near, key=lambda each: each.window_bytes)


class Tuner:
    def __init__(
        self, client: Client, model: str, command: Sequence[str], url: str | None, claim: Mapping[str, Any]
    ) -> None:
        found = client.fit(model, local_only=True)["model"]
        assert found
        self._client, self._model, self._url = client, model, url
        self.files = found["files"] if command else _first_shards(found["files"])
        self.size_bytes = sum(Path(file).stat().st_size for file in self.files)
        if self.size_bytes < _LEAST_MODEL_BYTES:
            raise HostdError(
                f"{model} is too small to measure its storage with ({format_size(self.size_bytes)}), so nothing was "
                f"saved; give a model of at least {format_size(_LEAST_MODEL_BYTES)} on the same mount"
            )
        self._shards = range(1, len(self.files) + 1) if self.files != found["files"] else ()
        self._built_in = {
            "command": [sys.executable, "-P", "-m", "hostd.models.plain_loader", *self.files],
            "memory": _BUILT_IN_CLAIM_BYTES,
        }
        self._loader = {"command": list(command), **claim} if command else self._built_in

    def usual_windows(self) -> list[int]:
        """One window that holds the whole model is enough."""
        smaller = [window for window in _USUAL_WINDOWS if window < self.size_bytes]
        return list(_USUAL_WINDOWS[: len(smaller) + 1])

    def try_once(self, trials: Trials) -> None:
        self._empty_the_cache()
        with probes.competing_reader(self.files) as delays_s:
            cold_s, record = self._time(trials.window_bytes)
        if record and record["cache"] == "warm" and mount_of(os.path.realpath(self.files[0])).medium != "memory":
            raise HostdError(f"{self._model} stays cached, so no load is cold; stop the server that has it mapped")
        trials.cold_s.append(cold_s)
        trials.reader_delays_s += delays_s

        with self._until_done(self._client.load(self._model, shards=self._shards, name="tune")) as warming:
            self._await_end(warming)  # on unified memory, a load leaves nothing cached
        trials.warm_s.append(self._time(trials.window_bytes)[0])

        self._empty_the_cache()
        loader = self._built_in if self._url else self._loader  # two servers cannot share a port
        with self._started(loader, trials.window_bytes) as one, self._started(loader, trials.window_bytes) as other:
            spans = [self._await_end(one), self._await_end(other)]
        trials.concurrent_s.append(max(end for _, end in spans) - min(start for start, _ in spans))

    def _time(self, window_bytes: int) -> tuple[float, replies.Load | None]:
        if self._url and probes.is_listening(self._url):
            raise HostdError(f"a server answers at {self._url} already; stop it, since each trial starts its own")
        with self._started(self._loader, window_bytes) as job_id:
            start, end = self._await_token(job_id, self._url) if self._url else self._await_end(job_id)
        return end - start, self._client.job(job_id)["load"]

    def _started(self, loader: Mapping[str, Any], window_bytes: int) -> AbstractContextManager[str]:
        reading = {"model": self._model, "shards": self._shards, "readahead": window_bytes}
        return self._until_done(self._client.submit(name="tune", **{**loader, **reading}))

    @contextmanager
    def _until_done(self, job: replies.Job) -> Iterator[str]:
        """Yield the job's id, and leave nothing of it running."""
        try:
            yield job["id"]
        finally:
            self._client.cancel(job["id"])
            self._client.wait(job["id"])

    def _await_end(self, job_id: str) -> tuple[float, float]:
        job = wait_for(self._client.watch(job_id), "finished")
        if job["outcome"] != "succeeded" or not (job["started_at"] and job["finished_at"]):
            raise _failure(job)
        return job["started_at"], job["finished_at"]

    def _await_token(self, job_id: str, url: str) -> tuple[float, float]:
        job = wait_for(self._client.watch(job_id), "running", "finished")
        while job["state"] != "finished" and job["started_at"]:
            if probes.gives_a_token(url, self._model):
                return job["started_at"], time.time()
            time.sleep(_POLL_S)
            job = self._client.job(job_id)
        raise _failure(job)

    def _empty_the_cache(self) -> None:
        for name in self.files:
            with Path(name).open("rb") as file:
                with suppress(OSError):
                    os.fdatasync(file.fileno())  # the pages of a fresh download cannot go until they are written
                page_cache.drop(file.fileno())


def _first_shards(files: Sequence[str]) -> list[str]:
    sizes_before = accumulate((Path(file).stat().st_size for file in files), initial=0)
    return [file for file, before_bytes in zip(files, sizes_before, strict=False) if before_bytes < _SAMPLE_BYTES]


def _failure(job: replies.Job) -> HostdError:
    how = job["detail"] or f"exit code {job['exit_code']}"
    return HostdError(f"the loader ended too soon ({how}), so nothing was saved; see 'hostd logs {job['id']}'")
