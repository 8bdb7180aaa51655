"""Run every benchmark, or those named: `.venv/bin/python -m benchmarks [NAME...]`.

Each prints what it measured beside its target. The exit code is 1 if any target is missed. Run it on a quiet machine.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks import (
    fit,
    gateway,
    guard,
    loads,
    long_queue,
    planning,
    queues,
    render,
    replies,
    scale,
    scenarios,
    stream,
    swaps,
)
from tests.support.box import Box

BENCHMARKS = {
    "render": render.measure,
    "replies": replies.measure,
    "stream": stream.measure,
    "gateway": gateway.measure,
    "gateway-warm": gateway.warm,
    "swap": swaps.swap,
    "swap-choice": swaps.choice,
    "planning": planning.measure,
    "planning-growth": planning.measure_growth,
    "scenarios": scenarios.twelve,
    "scenarios-preemptible": scenarios.twelve_preemptible,
    "seeded": scenarios.seeded,
    "seeded-preemptible": scenarios.seeded_preemptible,
    "irregular": scenarios.irregular,
    "start": queues.start,
    "gap": queues.gap,
    "run": queues.run,
    "lease": scale.lease,
    "idle-memory": scale.idle_memory,
    "idle-cpu": scale.idle_cpu,
    "history-listing": scale.listing,
    "history-start-up": scale.start_up,
    "queue-cpu": long_queue.cpu,
    "queue-status": long_queue.status,
    "queue-submit": long_queue.submit,
    "queue-lease": long_queue.lease,
    "lease-exit": long_queue.lease_exit,
    "reload-memory": long_queue.reload_memory,
    "guard": guard.measure,
    "guard-overshoot": guard.overshoot,
    "guard-healthy-start": guard.healthy_start,
    "guard-at-limits": guard.at_limits,
    "load-nas": loads.nas,
    "load-disk": loads.disk,
    "load-warm": loads.warm,
    "load-bounded": loads.bounded,
    "load-shared": loads.shared,
    "load-one-shard": loads.one_shard,
    "load-cap": loads.cap,
    "load-ordinary-user": loads.ordinary_user,
    "fit": fit.estimate,
    "damage": fit.damage,
    "eviction": fit.eviction,
}

missed = False
for name in sys.argv[1:] or BENCHMARKS:
    with (
        tempfile.TemporaryDirectory(prefix="hostd-", ignore_cleanup_errors=True) as folder,
        closing(Box(Path(folder))) as box,
    ):
        figure, limit, account = BENCHMARKS[name](box)
    missed |= figure > limit
    print(f"{name}: {figure:.3f} (at most {limit:.4g}){' MISSED' if figure > limit else ''}\n    {account}", flush=True)
sys.exit(missed)
