"""The typed client. Every method raises only `HostdError` and its subclasses."""

import json
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

from hostd import replies
from hostd._paths import StateDir, current_folder
from hostd.client.transport import Transport
from hostd.errors import DaemonUnreachableError, InvalidRequestError
from hostd.models.stores import hub_id, hub_settings_in, stores_in

_RECONNECT_S = 0.25
_RELOAD_PATIENCE_S = 90.0


class Client:
    """Talks to the daemon on this box through its socket or, given `url` and `token`, to one over TCP.

    A size is bytes or text such as "24GiB". A duration is seconds or text such as "10m".
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, state_dir: str | os.PathLike[str] | None = None
    ) -> None:
        self._transport = Transport(StateDir.find(state_dir), url, token)

    def status(self) -> replies.Status:
        return cast(replies.Status, self._transport.call("GET", "/v1/status"))

    def acquire(
        self,
        name: str,
        *,
        memory: int | str,
        gpu_memory: int | str | None = None,
        slots: Mapping[str, int] | None = None,
        pid: int | None = None,
        container: str | None = None,
        ttl: float | str | None = None,
        wait: float | str = 0,
        priority: int | None = None,
    ) -> replies.Lease:
        """Take a lease that the caller must release or renew. `hostd.lease` is the easier way.

        Raises:
            NotAdmittedError: it did not fit within `wait`.
            NeverFitsError: it is more than the box can ever grant.
        """
        claim = {"memory": memory, "gpu_memory": gpu_memory, "slots": slots and dict(slots)}
        terms = {"name": name, "pid": pid, "container": container, "ttl": ttl, "wait": wait, "priority": priority}
        return cast(replies.Lease, self._transport.call("POST", "/v1/leases", claim | terms, may_block=True))

    def renew(self, lease_id: str, *, memory: int | str | None = None, ttl: float | str | None = None) -> replies.Lease:
        """Restart a lease's ttl. More memory is granted now, or refused with the lease left as it was."""
        path = _path("leases", lease_id, "renew")
        return cast(replies.Lease, self._transport.call("POST", path, {"memory": memory, "ttl": ttl}))

    def release(self, lease_id: str) -> None:
        self._transport.call("DELETE", _path("leases", lease_id))

    def submit(
        self,
        command: Sequence[str],
        *,
        name: str | None = None,
        memory: int | str | None = None,
        gpu_memory: int | str | None = None,
        gpu: bool = False,
        model: str | os.PathLike[str] | None = None,
        context: int | None = None,
        readahead: int | str | None = None,
        pattern: str | None = None,
        shards: Sequence[int | str] = (),
        container: str | None = None,
        priority: int | None = None,
        cwd: str | os.PathLike[str] = ".",
        env: Mapping[str, str] | None = None,
        deadline: float | str | None = None,
        after: Sequence[str] = (),
        estimate: float | str | None = None,
        at: float | str | None = None,
        timeout: float | str | None = None,
        preemptible: bool = False,
        grace: float | str | None = None,
    ) -> replies.Job:
        """Queue a command for the daemon to run, by default in this process's folder and environment.

        A `preemptible` job gets SIGTERM when its memory is wanted, has `grace` to save its work, and is queued again.
        It then runs with HOSTD_RESUMING=1.
        """
        claim = {"memory": memory, "gpu_memory": gpu_memory, "gpu": gpu, "context": context}
        model_fields = {
            "model": model and _path_or_name(model),
            "readahead": readahead,
            "pattern": pattern,
            "shards": list(shards),
        }
        place = {"cwd": _absolute(cwd), "env": dict(os.environ if env is None else env), "container": container}
        terms = {"name": name, "priority": priority, "deadline": deadline, "after": list(after), "estimate": estimate}
        terms |= _limits(at, timeout, preemptible, grace)
        return self._create_job(kind="command", command=list(command), **terms, **claim, **place, **model_fields)

    def render(
        self,
        spec: Mapping[str, Any],
        *,
        cwd: str | os.PathLike[str] = ".",
        encoder: str = "auto",
        overwrite: bool = False,
        name: str | None = None,
        priority: int | None = None,
        deadline: float | str | None = None,
        after: Sequence[str] = (),
        estimate: float | str | None = None,
        at: float | str | None = None,
        timeout: float | str | None = None,
        preemptible: bool = False,
        grace: float | str | None = None,
    ) -> replies.Job:
        """Queue a render spec for the daemon to run. Its paths are relative to `cwd`."""
        terms = {"encoder": encoder, "overwrite": overwrite, "name": name, "priority": priority}
        timing = {"deadline": deadline, "after": list(after), "estimate": estimate}
        terms |= _limits(at, timeout, preemptible, grace)
        return self._create_job(kind="render", spec=dict(spec), cwd=_absolute(cwd), **terms, **timing)

    def image(
        self,
        workflow: Mapping[str, Any],
        changes: Mapping[str, Any] | None = None,
        *,
        output: str | os.PathLike[str] = ".",
        cwd: str | os.PathLike[str] = ".",
        service: str | None = None,
        memory: int | str | None = None,
        name: str | None = None,
        priority: int | None = None,
        deadline: float | str | None = None,
        after: Sequence[str] = (),
        estimate: float | str | None = None,
        at: float | str | None = None,
        timeout: float | str | None = None,
        preemptible: bool = False,
        grace: float | str | None = None,
    ) -> replies.Job:
        """Queue a ComfyUI workflow in API format. `changes` sets inputs by "NODE.INPUT"; results go to `output`."""
        work = {"workflow": dict(workflow), "set": dict(changes or {}), "service": service, "memory": memory}
        terms = {"name": name, "priority": priority, "deadline": deadline, "after": list(after), "estimate": estimate}
        terms |= _limits(at, timeout, preemptible, grace)
        return self._create_job(kind="image", output=os.fspath(output), cwd=_absolute(cwd), **work, **terms)

    def batch(
        self,
        units: Sequence[Mapping[str, Any]],
        assembly: Mapping[str, Any] | None = None,
        *,
        cwd: str | os.PathLike[str] = ".",
        env: Mapping[str, str] | None = None,
    ) -> replies.Batch:
        """Queue all of these or none. Each is a job as `POST /v1/jobs` takes it, and by default a command."""
        place = {"cwd": _absolute(cwd), "env": dict(os.environ if env is None else env)}
        steps = {"units": list(map(dict, units)), "assembly": assembly and dict(assembly)}
        return cast(replies.Batch, self._transport.call("POST", "/v1/batches", place | steps, may_block=True))

    def retry(
        self, job_id: str, *, memory: int | str | None = None, env: Mapping[str, str] | None = None
    ) -> replies.Job:
        """Queue a job that did not succeed again, with those that were skipped because of it."""
        terms = {"memory": memory, "env": dict(os.environ if env is None else env)}
        return cast(replies.Job, self._transport.call("POST", _path("jobs", job_id, "retry"), terms))

    def load(
        self,
        model: str | os.PathLike[str],
        *,
        readahead: int | str | None = None,
        shards: Sequence[int | str] = (),
        name: str | None = None,
        priority: int | None = None,
        at: float | str | None = None,
        timeout: float | str | None = None,
        preemptible: bool = False,
        grace: float | str | None = None,
    ) -> replies.Job:
        """Queue a job that reads a model into the page cache. Give a path, a Hugging Face id or an Ollama name."""
        terms = {"name": name, "priority": priority} | _limits(at, timeout, preemptible, grace)
        return self._create_job(kind="load", readahead=readahead, **terms, **_model(model, shards))

    def fit(
        self,
        model: str | os.PathLike[str],
        *,
        context: int | None = None,
        shards: Sequence[int | str] = (),
        parallel: int | None = None,
        kv_type: str | None = None,
        local_only: bool = False,
    ) -> replies.Fit:
        """Say whether a model fits now, later or never, with a KV cache of `context` tokens.

        A model that is not on the box is looked up on Hugging Face, unless `local_only` is set.
        """
        question = _question(model, context, parallel, kv_type) | {
            "shards": list(shards),
            "local_only": local_only or None,
        }
        return cast(replies.Fit, self._transport.call("POST", "/v1/fit", question, may_block=not local_only))

    def fit_together(
        self,
        models: Sequence[str | os.PathLike[str]],
        *,
        context: int | None = None,
        parallel: int | None = None,
        kv_type: str | None = None,
    ) -> replies.Fits:
        """Say how each of several models fits, and which of them can stay loaded at once."""
        body = {"models": [_question(model, context, parallel, kv_type) for model in models]}
        return cast(replies.Fits, self._transport.call("POST", "/v1/fit/together", body, may_block=True))

    def fit_size(self, memory: int | str, *, gpu_memory: int | str | None = None) -> replies.Fit:
        """Say whether a claim of this size fits now, later or never."""
        return cast(replies.Fit, self._transport.call("POST", "/v1/fit", {"memory": memory, "gpu_memory": gpu_memory}))

    def tunings(self) -> replies.Tunings:
        return cast(replies.Tunings, self._transport.call("GET", "/v1/tunings"))

    def save_tuning(self, model: str | os.PathLike[str], window: int | str) -> replies.Tuning:
        """Set the window that `auto` takes for this model's mount and format. A window of 0 is off."""
        return cast(replies.Tuning, self._transport.call("POST", "/v1/tunings", _model(model) | {"window": window}))

    def jobs(
        self,
        *,
        state: str | None = None,
        limit: int = 50,
        before: str | None = None,
        name: str | None = None,
        outcome: str | Sequence[str] = (),
        since: float | None = None,
        order: str | None = None,
    ) -> replies.JobPage:
        """Return jobs, newest first. Pass a page's `next_before` as `before` to get the page after it.

        `outcome` is one or several. `since`, in seconds since 1970, leaves out the jobs that had ended by then.
        With `order="end"`, the latest to end come first, after those that have not.
        """
        outcomes = outcome if isinstance(outcome, str) else ",".join(outcome)
        query = {"state": state, "name": name, "outcome": outcomes or None, "since": since}
        query |= {"order": order, "limit": limit, "before": before}
        return cast(replies.JobPage, self._transport.call("GET", "/v1/jobs", query))

    def job(self, job_id: str) -> replies.Job:
        return cast(replies.Job, self._transport.call("GET", _path("jobs", job_id)))

    def cancel(self, job_id: str) -> replies.Job:
        """Ask a job to stop. It may still be running when this returns; `wait` for its end."""
        return cast(replies.Job, self._transport.call("DELETE", _path("jobs", job_id)))

    def change(
        self,
        job_id: str,
        *,
        priority: int | None = None,
        memory: int | str | None = None,
        gpu_memory: int | str | None = None,
        deadline: float | str | None = None,
        at: float | str | None = None,
    ) -> replies.Job:
        """Change a queued job. `deadline="none"` removes its deadline, and `at="now"` lets it start at once."""
        terms = {"priority": priority, "memory": memory, "gpu_memory": gpu_memory, "deadline": deadline, "at": at}
        return cast(replies.Job, self._transport.call("PATCH", _path("jobs", job_id), terms))

    def interrupt(self, job_id: str, duration: float | str | None = None) -> replies.Job:
        """Ask a preemptible job to save its work and go back in the queue, and not to start again for `duration`."""
        reply = self._transport.call("POST", _path("jobs", job_id, "interrupt"), {"duration": duration})
        return cast(replies.Job, reply)

    def watch(self, job_id: str) -> Iterator[replies.Job]:
        """Yield the job now and after each change, until it has finished. This outlasts a restart of the daemon."""
        job = self.job(job_id)
        yield job
        if job["state"] != "finished":
            yield from self._changes(job_id)

    def wait(self, job_id: str) -> replies.Job:
        """Return the job once it has finished, however it ended."""
        return next(job for job in self.watch(job_id) if job["state"] == "finished")

    def log(self, job_id: str, *, follow: bool = False) -> Iterator[bytes]:
        """Yield a submitted job's output. With `follow`, go on until the job has finished."""
        offset, has_connected = 0, False
        while True:
            query = {"offset": offset, "follow": follow}
            try:
                with self._transport.open("GET", _path("jobs", job_id, "log"), query, may_block=follow) as response:
                    has_connected = True
                    while chunk := response.read1():
                        offset += len(chunk)
                        yield chunk
                return
            except DaemonUnreachableError:
                if not (follow and has_connected):
                    raise
                time.sleep(_RECONNECT_S)

    def control(self, service: str, action: replies.ServiceAction, *, force: bool = False) -> replies.Service:
        """Begin to start, stop, restart, sleep or wake a service. `status` shows it as `changing` until then.

        With `force`, a stop kills it at once, and cuts its running requests.
        """
        if force and action != "stop":
            raise InvalidRequestError(f"force is only for a stop, so leave it out of a {action}")
        reply = self._transport.call("POST", _path("services", service, action), {"force": force or None})
        return cast(replies.Service, reply)

    def wake_now(self, service: str, duration: float | str | None = None) -> replies.Wake:
        """Begin to wake a service, and keep it up for `duration`, an hour by default.

        The reply names the jobs that are interrupted for it, and the work that it must wait for.
        """
        reply = self._transport.call("POST", _path("services", service, "wake"), {"now": True, "duration": duration})
        return cast(replies.Wake, reply)

    def service_log(self, service: str, lines: int = 100) -> list[str]:
        """Return the last lines that a service which hostd may start has written."""
        reply = self._transport.call("GET", _path("services", service, "log"), {"lines": lines}, may_block=True)
        return cast(replies.ServiceLog, reply)["lines"]

    def hold(
        self, memory: int | str, duration: float | str, *, name: str | None = None, wait: float | str = 0
    ) -> replies.Lease:
        """Keep memory free for work that hostd does not know of. `release` ends the hold early."""
        terms = {"memory": memory, "duration": duration, "name": name, "wait": wait}
        return cast(replies.Lease, self._transport.call("POST", "/v1/holds", terms, may_block=True))

    def pause(self) -> None:
        """Admit no new job or lease until `resume`. Running work goes on."""
        self._transport.call("POST", "/v1/pause")

    def resume(self) -> None:
        self._transport.call("POST", "/v1/resume")

    def guard(self) -> replies.Guard:
        """Return the guard's latest actions, oldest first."""
        return cast(replies.Guard, self._transport.call("GET", "/v1/guard"))

    def test_notify(self) -> replies.Deliveries:
        """Have the daemon send a notice to every receiver in the config's `notify`, and return how each fared."""
        return cast(replies.Deliveries, self._transport.call("POST", "/v1/notify/test"))

    def reload(self) -> None:
        """Have the daemon take up its changed config, and wait for that. If this raises, the old one stays in force."""
        earlier = self._transport.call("POST", "/v1/reload")["reloads"]
        for _ in range(round(_RELOAD_PATIENCE_S / _RECONNECT_S)):
            time.sleep(_RECONNECT_S)
            with suppress(DaemonUnreachableError):
                if (status := self.status())["reloads"] != earlier:
                    for warning in (each for each in status["warnings"] if each["code"] == "config_not_reloaded"):
                        raise InvalidRequestError(warning["message"])
                    return
        raise DaemonUnreachableError("the daemon has not come back from the reload; see its log")

    def plan(self) -> replies.Plan:
        """Return when each job is expected to run over the next 24 hours."""
        return cast(replies.Plan, self._transport.call("GET", "/v1/plan"))

    def presets(self) -> replies.Presets:
        return cast(replies.Presets, self._transport.call("GET", "/v1/presets"))

    def run_preset(self, name: str, params: Mapping[str, Any] | None = None) -> replies.Job:
        return self._create_job(preset=name, params=dict(params or {}))

    def tokens(self) -> replies.Tokens:
        return cast(replies.Tokens, self._transport.call("GET", "/v1/tokens"))

    def create_token(self, name: str, *, read_only: bool = False) -> replies.NewToken:
        """Make a named token. Its secret is in this reply, and cannot be shown again."""
        terms = {"name": name, "read_only": read_only}
        return cast(replies.NewToken, self._transport.call("POST", "/v1/tokens", terms))

    def revoke_token(self, name: str) -> None:
        self._transport.call("DELETE", _path("tokens", name))

    def events(self) -> Iterator[replies.Event]:
        """Yield each change to a job, lease or service, for as long as the connection lasts."""
        return self._events()

    def _changes(self, job_id: str, patience_s: float = math.inf) -> Iterator[replies.Job]:
        away_s = 0.0
        while True:
            try:
                for event in self._events(job=job_id):
                    away_s = 0
                    yield cast(replies.Job, event["data"])
                    if event["data"]["state"] == "finished":
                        return
            except DaemonUnreachableError:
                if away_s >= patience_s:
                    raise
            time.sleep(_RECONNECT_S)
            away_s += _RECONNECT_S

    def _events(self, job: str | None = None) -> Iterator[replies.Event]:
        with self._transport.open("GET", "/v1/events", {"job": job}) as response:
            event_type = ""
            for line in response:
                field, _, value = line.decode().partition(": ")
                if field == "event":
                    event_type = value.strip()
                elif field == "data" and value.endswith("\n"):
                    yield replies.Event(type=event_type, data=json.loads(value))

    def _log_tail(self, job_id: str, size_bytes: int) -> bytes:
        with self._transport.open("GET", _path("jobs", job_id, "log"), {"tail": size_bytes}) as response:
            return response.read()

    def _create_job(self, **request: Any) -> replies.Job:
        return cast(replies.Job, self._transport.call("POST", "/v1/jobs", request))

    def _report(self, job_id: str, topic: str, **report: Any) -> replies.Job:
        return cast(replies.Job, self._transport.call("POST", _path("jobs", job_id, topic), report))


def _path(*parts: str) -> str:
    return "/v1/" + "/".join(quote(str(part), safe="", errors="replace") for part in parts)


def _limits(
    at: float | str | None, timeout: float | str | None, preemptible: bool, grace: float | str | None
) -> dict[str, Any]:
    """What is not used is None, and so is not sent: an older daemon would refuse the key."""
    return {"at": at, "timeout": timeout, "preemptible": preemptible or None, "grace": grace}


def _model(model: str | os.PathLike[str], shards: Sequence[int | str] = ()) -> dict[str, Any]:
    """Name a model so that the daemon looks for it where this process would."""
    return {"model": os.fspath(model), "shards": list(shards), "cwd": current_folder(), "stores": stores_in(os.environ)}


def _question(
    model: str | os.PathLike[str], context: int | None, parallel: int | None, kv_type: str | None
) -> dict[str, Any]:
    settings = hub_settings_in(os.environ) if hub_id(os.fspath(model)) else {}
    return _model(model) | {"context": context, "parallel": parallel, "kv_type": kv_type, "hub": settings or None}


def _path_or_name(model: str | os.PathLike[str]) -> str:
    """A job's own `cwd` may differ from this process's, which is where a relative path starts."""
    return _absolute(model) if os.path.lexists(model) else os.fspath(model)


def _absolute(path: str | os.PathLike[str]) -> str:
    return str(Path(path).expanduser().absolute())
