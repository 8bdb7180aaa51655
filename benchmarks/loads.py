"""Cold and warm model loads through hostd, beside a plain load, `vmtouch` and a 16-thread read.

Each time is a whole command's, from its start to its exit, so hostd's includes `hostd run` and the look-up.
"""

import os
import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from hostd.core.units import MIB
from hostd.models.page_cache import cached_bytes
from tests.support.box import HOSTD
from tests.support.models import AS_NOBODY, chill, move_to_hub_cache, safetensors_loader, slow_mount, write_model
from tests.support.nvml import FakeNvml, build_library

LINK_BYTES_PER_S = 110e6
RANGE_BYTES = 16 * MIB
ROUNDS = 5
NEAR_16_THREADS = 1.1


def plain(files):
    subprocess.run(safetensors_loader(files), check=True, stdout=subprocess.DEVNULL)


def after_vmtouch(files):
    subprocess.run(["vmtouch", "-qft", *files], check=True)
    plain(files)


def beside_16_threads(files):
    def read(file, offset):
        with file.open("rb") as source, Path(os.devnull).open("wb") as sink:
            os.sendfile(sink.fileno(), source.fileno(), offset, RANGE_BYTES)

    with ThreadPoolExecutor(16) as threads:
        for file in files:
            for offset in range(0, file.stat().st_size, RANGE_BYTES):
                threads.submit(read, file, offset)
        plain(files)


def through(box, *options):
    def load(files):
        box.cli("run", "--model", files[0].parent, *options, "--", *safetensors_loader(files)).check_returncode()

    return load


def rivals(box):
    return {"plain": plain, "vmtouch": after_vmtouch, "16 threads": beside_16_threads, "hostd": through(box)}


def in_turns(ways, rounds, measure):
    """Return all that was measured of each way. Each round has a new order, since a disk's speed drifts, and
    depends on what it did just before."""
    figures, orders = {name: [] for name in ways}, random.Random(0)
    for _ in range(rounds):
        for name in orders.sample(list(ways), len(ways)):
            figures[name].append(measure(ways[name]))
    return figures


def medians(figures):
    return {name: median(each) for name, each in figures.items()}


def race(ways, files, rounds=ROUNDS, prepare=chill):
    """Return each way's seconds in each round."""

    def timed(load):
        prepare(files)
        started = time.perf_counter()
        load(files)
        return time.perf_counter() - started

    return in_turns(ways, rounds, timed)


def against_16_threads(times_s):
    """Return the ratio of the medians, and an account with each way's range."""
    usual_s = medians(times_s)
    ranges = (f"{name} {usual_s[name]:.2f} s ({min(each):.2f} to {max(each):.2f})" for name, each in times_s.items())
    return usual_s["hostd"] / usual_s["16 threads"], f"{', '.join(ranges)}; load average {os.getloadavg()[0]:.1f}"


def listed(figures, unit):
    return ", ".join(f"{name} {figure:.2f}{unit}" for name, figure in figures.items())


def size_of(files):
    return sum(file.stat().st_size for file in files)


def rates(ways, files):
    """Return each way's median bytes a second. Those that read serially are slow and steady, so they get one shard."""

    def rate(way):
        load, given = way
        return size_of(given) / race({"": load}, given, 1)[""][0]

    with_files = {name: (load, files[:1] if name in ("plain", "vmtouch") else files) for name, load in ways.items()}
    return medians(in_turns(with_files, ROUNDS, rate))


def nas(box):
    """A cold load's time as a multiple of the link's own."""
    originals = write_model(box.folder / "m", 8, 128)
    with slow_mount(box.folder / "m") as mount:
        measured = rates(rivals(box.start()), mount.files(originals))
    shares = {name: 100 * each / LINK_BYTES_PER_S for name, each in measured.items()}
    return 100 / shares["hostd"], 1 / 0.93, f"1 GiB; of the link's speed: {listed(shares, '%')}"


def disk(box):
    """A cold load's time from local disk, over that beside 16 threads."""
    ratio, account = against_16_threads(race(rivals(box.start()), write_model(box.folder / "m", 4, 1024), rounds=9))
    return ratio, NEAR_16_THREADS, f"4 GiB: {account}"


def warm(box):
    """What prefetching adds to a warm load, as a share of the 5% or 100 ms that it may."""
    files = write_model(box.folder / "m", 4, 512)
    plain(files)
    ways = rivals(box.start()) | {"hostd with readahead off": through(box, "--readahead", "off")}
    ways["hostd with no model"] = lambda files: box.cli("run", "--", *safetensors_loader(files)).check_returncode()
    times_s = medians(race(ways, files, rounds=11, prepare=lambda _: None))
    without_s = times_s["hostd with no model"]
    return (times_s["hostd"] - without_s) / max(0.1, 0.05 * without_s), 1, f"2 GiB: {listed(times_s, ' s')}"


def bounded(box):
    """On a stand-in GB10, the worse of two shares: the most cached over window plus shard, and time over its limit."""
    window_mib = shard_mib = 256
    box.env |= FakeNvml(build_library(box.folder), box.folder / "nvml").env
    files = write_model(box.folder / "m", 16, shard_mib)
    ways = rivals(box.start()) | {"hostd": through(box, "--readahead", f"{window_mib}MiB")}
    peaks = in_turns(ways, ROUNDS, lambda load: peak_cached_bytes(load, chill(files)) / MIB)
    peaks_mib = {name: max(each) for name, each in peaks.items()}
    ratio, account = against_16_threads(race(ways, files, rounds=9))
    shares = (peaks_mib["hostd"] / (window_mib + shard_mib), ratio / NEAR_16_THREADS)
    return max(shares), 1, f"4 GiB; most cached: {listed(peaks_mib, ' MiB')}; {ratio:.2f} times 16 threads: {account}"


def peak_cached_bytes(load, files):
    with ExitStack() as opened:
        sizes = {opened.enter_context(file.open("rb")): file.stat().st_size for file in files}
        loading, peak_bytes = threading.Thread(target=load, args=[files]), 0
        loading.start()
        while loading.is_alive():
            # From the last shard to the first, or one that is dropped meanwhile would be counted with its successor.
            peak_bytes = max(peak_bytes, sum(cached_bytes(each.fileno(), 0, sizes[each]) for each in reversed(sizes)))
            time.sleep(0.005)
        return peak_bytes


def moved(ways, mount, files):
    """Return the median that each way moves over the link, as a multiple of the model's bytes."""

    def multiple(load):
        chill(files)
        before_bytes = mount.sent_bytes
        load(files)
        return (mount.sent_bytes - before_bytes) / size_of(files)

    return medians(in_turns(ways, ROUNDS, multiple))


def shared(box):
    """What two loads of one model move, 0.3 s apart, on a stand-in GB10 where each drops shards behind it."""

    def twice(load):
        def both(files):
            first = threading.Thread(target=load, args=[files])
            first.start()
            time.sleep(0.3)
            load(files)
            first.join()

        return both

    box.env |= FakeNvml(build_library(box.folder), box.folder / "nvml").env
    originals = write_model(box.folder / "m", 4, 128)
    with slow_mount(box.folder / "m") as mount:
        multiples = moved(
            {name: twice(load) for name, load in rivals(box.start()).items()}, mount, mount.files(originals)
        )
    return multiples["hostd"], 1.05, f"512 MiB: {listed(multiples, ' times')}"


def one_shard(box):
    """What a load of one shard in four moves. The rivals are given that shard alone."""
    originals = write_model(box.folder / "m", 4, 128)
    ways = rivals(box.start()) | {"hostd": through(box, "--shards", "2")}
    with slow_mount(box.folder / "m") as mount:
        narrowed = {name: lambda files, load=load: load(files[1:2]) for name, load in ways.items()}
        multiples = moved(narrowed, mount, mount.files(originals))
    return multiples["hostd"], 0.3, f"512 MiB: {listed(multiples, ' times')}"


def cap(box):
    """How far the link's traffic is from its cap, as a share of the cap."""
    cap_bytes_per_s, originals = 80e6, write_model(box.folder / "m", 8, 128)
    with slow_mount(box.folder / "m") as mount:
        box.start(storage={"mounts": {str(mount.path): {"bandwidth": "80MB/s"}}})
        ways = rivals(box) | {"hostd load": lambda _: box.cli("load", mount.path).check_returncode()}
        measured = rates(ways, mount.files(originals))
    worst = max(abs(measured[name] / cap_bytes_per_s - 1) for name in ("hostd", "hostd load"))
    return worst, 0.1, f"capped at 80 MB/s: {listed({name: each / 1e6 for name, each in measured.items()}, ' MB/s')}"


def ordinary_user(box):
    """As `disk`, with the daemon and the loader as `nobody`, and root's files in the hub cache's layout. Needs root."""
    names = [file.name for file in write_model(box.folder / "m", 4, 1024)]
    snapshot = move_to_hub_cache(box.folder / "m", box.folder / "hub", "org/m")
    os.chown(box.folder, 65534, 65534)
    box.env["HF_HUB_CACHE"] = str(box.folder / "hub")

    def as_nobody(files):
        command = [*AS_NOBODY, HOSTD, "run", "--model", "org/m", "--", *safetensors_loader(files)]
        assert box.spawn(command, stdout=subprocess.DEVNULL).wait() == 0

    ways = rivals(box.start(prefix=AS_NOBODY)) | {"hostd": as_nobody}
    ratio, account = against_16_threads(race(ways, [snapshot / name for name in names], rounds=9))
    return ratio, NEAR_16_THREADS, f"4 GiB: {account}"
