"""What is worth an event, from how a job or the services changed. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from .replies import Attempt, Job, Service, Status


class Topic(StrEnum):
    """Each has an event entity."""

    JOB = "job"
    ENCODER = "encoder"
    SERVICE = "service"
    STREAM = "stream"
    SWAP = "swap"


EVENT_TYPES = {
    Topic.JOB: ["finished", "failed", "stopped", "cancelled"],
    Topic.ENCODER: ["cpu_fallback"],
    Topic.SERVICE: ["down", "stuck", "failed"],
    Topic.STREAM: ["off_air", "on_air"],
    Topic.SWAP: ["released"],
}

# The rest, such as `skipped` and `lost`, did not do their work either, and count as failed.
_OUTCOME_EVENTS: dict[str | None, str] = {"succeeded": "finished", "stopped": "stopped", "cancelled": "cancelled"}


@dataclass(frozen=True)
class Happening:
    """One event."""

    topic: Topic
    type: str
    details: dict[str, Any]


def job_happenings(earlier: Job | None, job: Job) -> Iterator[Happening]:
    """Compare two sights of a job, which an outage may have set far apart."""
    about = {"job_id": job["id"], "name": job["name"], "kind": job["kind"], "encoder": job["encoder"]}
    if (failed := _fell_back_from(job)) and failed != (earlier and _fell_back_from(earlier)):
        yield Happening(Topic.ENCODER, "cpu_fallback", about | {"cause": failed["cause"], "detail": failed["detail"]})

    was_on_air = bool(earlier and earlier["on_air"])
    if job["on_air"] and not was_on_air:
        yield Happening(Topic.STREAM, "on_air", about)
    elif was_on_air and not job["on_air"] and job["outcome"] != "cancelled":
        yield Happening(Topic.STREAM, "off_air", about | {"detail": job["detail"]})

    if job["state"] == "finished":
        ending = {"outcome": job["outcome"], "exit_code": job["exit_code"], "detail": job["detail"]}
        yield Happening(Topic.JOB, _OUTCOME_EVENTS.get(job["outcome"], "failed"), about | ending)


def service_happenings(earlier: Status, status: Status) -> Iterator[Happening]:
    """Report the services that got into trouble."""
    were = {service["name"]: service for service in earlier["services"]}
    had_failed = {service["name"] for service in earlier["services"] if service["failed"]}
    for service in status["services"]:
        name, state = service["name"], service["state"]
        details = {"name": name, "kind": service["kind"], "detail": service["detail"]}
        was = were.get(name)
        is_in_trouble = state == "stuck" or (state == "down" and not _is_down_on_purpose(service))
        if is_in_trouble and state != (was["state"] if was else "down"):
            yield Happening(Topic.SERVICE, state, details)
        if service["failed"] and name not in had_failed:
            yield Happening(Topic.SERVICE, "failed", details)


def swap_happenings(earlier: Status, status: Status) -> Iterator[Happening]:
    """Report the new swaps. They come from the status, which unlike the stream also has those of an outage."""
    for swap in status.get("swaps", []):
        if swap not in earlier.get("swaps", []):
            details = {"name": swap["service"], "model": swap["model"], "freed_bytes": swap["freed_bytes"]}
            why = {"cause": swap["cause"], "made_room_for": swap["made_room_for"]}
            yield Happening(Topic.SWAP, "released", details | why)


def _is_down_on_purpose(service: Service) -> bool:
    """Say whether it waits to be asked for, or hostd stopped it, be that only for a restart."""
    return service.get("on_demand", False) or service["goal"] not in (None, "up") or service.get("restarting", False)


def _fell_back_from(job: Job) -> Attempt | None:
    """Return the attempt on the GPU that the CPU took over from."""
    attempts = job["attempts"][:-1] if job["state"] == "finished" else job["attempts"]
    if not attempts or "nvenc" in (job["encoder"] or ""):
        return None
    last = attempts[-1]
    was_on_gpu = "nvenc" in (last["encoder"] or "") or last["cause"] not in (None, "other")
    return last if was_on_gpu else None
