"""What `hostd status` says of services and their swaps.

A 0.2.0 daemon may still be running after an upgrade, so the fields that came later are read with `get`.
"""

from collections.abc import Iterator

from hostd import replies
from hostd.cli.output import clock
from hostd.core.units import format_duration, format_size

_AGE_UNITS = {"d": 86400, "h": 3600, "m": 60}
_CAUSES = {
    "request": "for a request",
    "job": "for a job",
    "idle": "after sitting idle",
    "guard": "because memory ran short",
    "owner": "on command",
}


def service_cells(service: replies.Service, now: float) -> dict[str, str]:
    """Return a row of the table, by heading. A cell is empty where there is nothing to say."""
    size_bytes, used_at, start = service.get("size_bytes"), service.get("last_used_at"), service["last_start"]
    return {
        "SERVICE": service["name"],
        "STATE": _state(service),
        "SIZE": "" if size_bytes is None else format_size(size_bytes),
        "START TIME": _start_time(start["ready_s"]) if start else "",
        "LAST USED": "" if used_at is None else _age(now - used_at),
        "REQUESTS": str(service.get("requests", "")) if service["gateway"] else "",  # only a gateway counts them
    }


def service_details(service: replies.Service) -> str:
    """Return what only some servers have, and what would make the table too wide."""
    return ", ".join([*_memory(service), *_load(service), *_names(service), *_pin(service)])


def swap_line(swap: replies.Swap) -> str:
    freed = format_size(swap["freed_bytes"])
    what = f"unloaded {swap['model']} ({freed})" if swap["model"] else f"gave up {freed}"
    if other := swap["made_room_for"]:
        why = f"for a request to {other}" if swap["cause"] == "request" else f"for {other}"
    else:
        why = _CAUSES.get(swap["cause"], f"({swap['cause']})")
    return f"{clock(swap['at'])}  {swap['service']} {what} {why}"


def _state(service: replies.Service) -> str:
    state, goal = service["state"], service["goal"]
    if service["lent"]:
        return f"{state} (lent)"
    if goal == "up" and state in ("down", "asleep"):
        return f"{state} (coming up)"
    if not service.get("on_demand"):
        return state
    if service["failed"]:
        return f"{state} (failed)"
    if state == "down" and goal == "stopped":  # so no request starts it
        return "down (stopped)"
    if state == "ready" and goal == "asleep":
        return "giving way"
    return "down (on demand)" if state == "down" else state


def _start_time(ready_s: float) -> str:
    return f"{ready_s:.1f}s" if ready_s < 10 else format_duration(ready_s)


def _age(age_s: float) -> str:
    return next(
        (f"{age_s // each_s:.0f}{unit} ago" for unit, each_s in _AGE_UNITS.items() if age_s >= each_s), "just now"
    )


def _memory(service: replies.Service) -> Iterator[str]:
    """Leave out a figure that only repeats the size."""
    size, used, share = map(format_size, (service.get("size_bytes"), service["used_bytes"], service["share_bytes"]))
    if service["used_bytes"] is None:
        if service["state"] == "ready":
            yield "memory use unknown"
    elif service["state"] != "down" and used != size:
        yield f"uses {used}"
    if service["share_bytes"] is not None and (service["share"] or share != size):
        yield f"share {share}" + (f" ({service['share']:g})" if service["share"] else "")


def _load(service: replies.Service) -> Iterator[str]:
    if service["kv_cache_usage"] is not None:
        yield f"KV cache {service['kv_cache_usage']:.0%}"
    if service["requests_running"] is not None:
        yield f"{service['requests_running']} running, {service['requests_waiting'] or 0} waiting"


def _names(service: replies.Service) -> Iterator[str]:
    if aliases := service.get("aliases"):
        yield f"also called {' or '.join(aliases)}"
    if models := service.get("models"):
        yield f"has loaded {' and '.join(models)}"


def _pin(service: replies.Service) -> Iterator[str]:
    if until := service.get("pinned_until"):
        yield f"kept up until {clock(until)}"
