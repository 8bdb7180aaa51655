"""Swapping models: how well hostd chooses whom to release, and what it adds to a swap of real llama-servers."""

import asyncio
import math
import subprocess
import time
from contextlib import closing, suppress
from random import Random
from statistics import mean, median

from hostd.store.database import Store
from tests.model_servers.conftest import SERVERS
from tests.support.box import free_port
from tests.support.fake_clock import on_fake_clock
from tests.support.service_rig import FakeServer, ServiceRig
from tests.support.stand_ins import call

OWNERS, CHANGES, ROOM_GIB = 24, 120, 90
SWAPS = 9


def owner(seed):
    """Return sizes, start times and a sequence of models. Owners differ in how they go from one model to the next."""
    random = Random(seed)
    sizes_gib = [round(math.exp(random.uniform(math.log(4), math.log(70)))) for _ in range(random.randint(5, 9))]
    starts_s = [(10 + 2 * gib) * random.choice([0.3, 1, 3]) for gib in sizes_gib]  # engines differ tenfold
    skew, habit, drift = random.uniform(0.3, 1.6), random.uniform(0, 0.6), random.choice([0, 0.02, 0.05])
    ranking, sequence = random.sample(range(len(sizes_gib)), len(sizes_gib)), []
    while len(sequence) < CHANGES:
        if random.random() < drift:
            random.shuffle(ranking)
        [by_taste] = random.choices(ranking, [1 / (rank + 1) ** skew for rank in range(len(ranking))])
        model = random.choice(sequence[-4:]) if sequence and random.random() < habit else by_taste
        if sequence[-1:] != [model]:
            sequence.append(model)
    return sizes_gib, starts_s, sequence


def with_hostd_s(folder, sizes_gib, starts_s, sequence):
    """The real controllers, queue and planner, on a fake clock."""
    models = zip(sizes_gib, starts_s, strict=True)
    servers = [FakeServer(str(number), *model, is_up=False, on_demand=True) for number, model in enumerate(models)]

    @on_fake_clock
    async def replay(store):
        async with ServiceRig(store, *servers).running() as rig:
            for model in sequence:
                assert isinstance(await rig.request(str(model)), float)
                await asyncio.sleep(1)

    folder.mkdir()
    with closing(Store(folder / "db")) as store:
        replay(store)
    return sum(each.start_s * len(each.times_of("start")) for each in servers)


def with_lru_s(sizes_gib, starts_s, sequence):
    loaded, spent_s = [], 0
    for model in sequence:
        spent_s += 0 if model in loaded else starts_s[model]
        loaded = [*(each for each in loaded if each != model), model]
        while sum(sizes_gib[each] for each in loaded) > ROOM_GIB:
            del loaded[0]
    return spent_s


def best_possible_s(sizes_gib, starts_s, sequence):
    """With the whole sequence known: the least time in which each set of loaded models can be reached."""
    spent_s = {frozenset(): 0}
    for model in sequence:
        todo = [(held | {model}, cost_s + starts_s[model] * (model not in held)) for held, cost_s in spent_s.items()]
        spent_s = {}
        for held, cost_s in todo:
            if sum(sizes_gib[each] for each in held) > ROOM_GIB:
                todo += [(held - {each}, cost_s) for each in held - {model}]
            else:
                spent_s[held] = min(cost_s, spent_s.get(held, math.inf))
    return min(spent_s.values())


def choice(box):
    ratios = []
    for seed in range(OWNERS):
        _, starts_s, sequence = case = owner(seed)
        spent_s = (
            with_hostd_s(box.folder / str(seed), *case),
            with_lru_s(*case),
            sum(starts_s[each] for each in sequence),
        )
        ratios.append([each / best_possible_s(*case) for each in spent_s])
    hostd, lru, one_at_a_time = map(mean, zip(*ratios, strict=True))
    worse = sum(own > other for own, other, _ in ratios)
    account = (
        f"of LRU's time in starts. As multiples of the best possible, over {OWNERS} owners: hostd {hostd:.2f}, "
        f"LRU {lru:.2f}, one model at a time {one_at_a_time:.2f}. hostd is worse than LRU for {worse}"
    )
    return hostd / lru, 1, account


def first_token_s(url, model):
    """Ask until it answers, as a script would after starting a server."""
    began = time.perf_counter()
    while True:
        with suppress(OSError):
            if call(f"{url}/v1/completions", {"model": model, "prompt": "Hi", "max_tokens": 1}).status == 200:
                return time.perf_counter() - began
        time.sleep(0.005)


def swap(box):
    """Each has a turn in every round. With this context a server takes 2.4 GiB, and hostd has room for only one.

    The rest of that room is a margin, since the kernel can keep 0.9 GiB of freed pages out of MemAvailable for seconds.
    """
    llama = [str(SERVERS / "llama/bin/llama-server"), "--offline", "-t", "1", "-c", "98304", "-np", "12"]
    model, quiet = ["-m", str(SERVERS / "smol.gguf")], {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    (box.folder / "models").mkdir()
    for name in "ab":
        (box.folder / f"models/{name}.gguf").symlink_to(SERVERS / "smol.gguf")
    bare_port, router_port = free_port(), free_port()
    bare = box.spawn([*llama, *model, "--port", str(bare_port)], **quiet)
    routing = ["--models-dir", "models", "--models-max", "1", "--port", str(router_port)]
    router = box.spawn([*llama, *routing], **quiet)
    bare_url, router_url = f"http://127.0.0.1:{bare_port}", f"http://127.0.0.1:{router_port}"
    try:
        first_token_s(bare_url, "")
        first_token_s(router_url, "b")
        services = {name: {"command": [*llama, *model], "on_demand": True} for name in "ab"}
        url = box.start(grantable_mib=4400, gateway="127.0.0.1:0", services=services).client.status()["gateway"]
        first_token_s(url, "b")
        times_s = []
        for name in ("ab" * SWAPS)[:SWAPS]:
            began = time.perf_counter()
            bare.terminate()
            bare.wait()
            bare = box.spawn(bare.args, **quiet)
            bare_s = time.perf_counter() - began + first_token_s(bare_url, "")
            times_s.append((bare_s, first_token_s(router_url, name), first_token_s(url, name)))
        assert len(box.client.status()["swaps"]) == SWAPS
    finally:
        router.terminate()  # a kill would leave its child behind
        router.wait()
    bare_s, router_s, hostd_s = map(median, zip(*times_s, strict=True))
    account = f"s through hostd; {bare_s:.2f} s bare, {router_s:.2f} s by llama-server's router. Medians of {SWAPS}"
    return hostd_s, 1.15 * bare_s + 0.5, account
