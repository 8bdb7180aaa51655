"""What a recording says of the end of an earlier boot."""

import math
import time
from collections.abc import Sequence

from hostd import replies
from hostd.core.units import format_duration, format_size
from hostd.daemon.black_box.tape import Frame, Recording
from hostd.daemon.monitor.other_programs import notable_bytes
from hostd.planner.clock import DAY_S

# Growth is judged over the shortest of these that shows any, so that a large server that had started
# well a few minutes earlier is not blamed for another's runaway.
_SPANS_S = (15.0, 60.0, math.inf)
_NAMED = 3


def freeze_in(recording: Recording | None, boot_id: str, now: float) -> replies.Freeze | None:
    """A recording of this boot that was never closed shows only that the daemon died."""
    if recording is None or recording.is_closed or recording.boot_id == boot_id or not recording.frames:
        return None
    last, least_bytes = recording.frames[-1], 2 * notable_bytes(recording.total_bytes)
    growers = (_growers(recording.frames, span_s, least_bytes) for span_s in _SPANS_S)
    return replies.Freeze(
        at=last.at,
        noticed_at=now,
        was_tight=last.is_tight,
        available_bytes=last.available_bytes,
        free_bytes=last.free_bytes,
        growers=next(filter(None, growers), []),
        holders=[each.view() for each in last.holders],
    )


def warning_about(freeze: replies.Freeze | None, now: float) -> str | None:
    """It is shown for a day."""
    if freeze is None or abs(now - freeze["noticed_at"]) > DAY_S:
        return None
    return f"{what_happened(freeze)}; {who_held(freeze)}"


def what_happened(freeze: replies.Freeze) -> str:
    at, left = time.strftime("%H:%M:%S on %d %b", time.localtime(freeze["at"])), format_size(freeze["available_bytes"])
    if freeze["was_tight"]:
        return f"the box froze or lost power just after {at}, when memory was running short, with {left} available"
    return f"the box froze or lost power within five minutes of {at}, when memory was not short, with {left} available"


def who_held(freeze: replies.Freeze) -> str:
    grown = [
        f"{_label(each)} had grown by {format_size(each['grown_bytes'])} in "
        f"{format_duration(max(1, each['grown_in_s']))}, to {format_size(each['used_bytes'])}"
        for each in freeze["growers"][:_NAMED]
    ]
    held = [f"{_label(each)} held {format_size(each['used_bytes'])}" for each in freeze["holders"][:_NAMED]]
    return "; ".join(grown) or ", ".join(["nothing had been growing", *held])


def _growers(frames: Sequence[Frame], span_s: float, least_bytes: int) -> list[replies.Grower]:
    last = frames[-1]
    first = max((index for index, each in enumerate(frames) if last.uptime_s - each.uptime_s >= span_s), default=0)
    sizes = [({each.key: each.used_bytes for each in frame.holders}, frame.uptime_s) for frame in frames[first:]]
    growers = []
    for holder in last.holders:
        smallest_bytes = min(used.get(holder.key, 0) for used, _ in sizes)
        if (grown_bytes := holder.used_bytes - smallest_bytes) >= least_bytes:
            since_s = max(at for used, at in sizes if used.get(holder.key, 0) < smallest_bytes + least_bytes)
            growers.append(replies.Grower(**holder.view(), grown_bytes=grown_bytes, grown_in_s=last.uptime_s - since_s))
    return sorted(growers, key=lambda each: -each["grown_bytes"])


def _label(holder: replies.Holder) -> str:
    labels = {"job": f"job {holder['job_id']} ({holder['name']})", "other": holder["name"]}
    return labels.get(holder["kind"], f"the {holder['kind']} {holder['name']}")
