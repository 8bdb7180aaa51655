"""Loads through a real daemon, held against what the kernel says is cached."""

import json
import os

import pytest

from hostd.core.units import MIB
from hostd.machine.meminfo import read_meminfo
from tests.support.box import python, until
from tests.support.docker import Container
from tests.support.models import AS_NOBODY, cached_mib, chill, move_to_hub_cache, safetensors_loader, write_model

pytestmark = [pytest.mark.long, pytest.mark.alone]


def until_cached(shards, *expected_mib):
    """The kernel reads a little ahead of each read, by an amount that differs between disks."""

    def is_as_expected():
        return all(
            want <= got <= (want + 8 if want else 1) for got, want in zip(cached_mib(shards), expected_mib, strict=True)
        )

    try:
        until(is_as_expected, timeout_s=10)
    except AssertionError:
        assert cached_mib(shards) == list(expected_mib)


def last_load(box):
    return box.client.wait(box.jobs()[0]["id"])["load"]


@pytest.mark.parametrize("way", ["map", "read"])
def test_on_unified_memory_the_cache_is_a_window_ahead_of_the_loader_and_nothing_behind(box, nvml, shards, loader, way):
    box.start()
    load = loader(shards, "--readahead", "28MiB")
    until_cached(shards, 16, 0, 0, 0)
    assert until(lambda: box.memory()["readahead_bytes"]) == 28 * MIB
    load.do(way, 0, 32)
    until_cached(shards, 32, 16, 0, 0)
    load.do("close", 0)
    load.do(way, 1, 16)
    until_cached(shards, 0, 32, 0, 0)
    load.do(way, 1, 32)
    until_cached(shards, 0, 32, 16, 0)
    load.end()
    record = last_load(box)
    assert cached_mib(shards) == [0, 0, 0, 0]
    assert (record["state"], record["cache"], box.memory()["readahead_bytes"]) == ("done", "cold", 0)
    figures = [round(record[name] / MIB) for name in ("loaded_bytes", "read_bytes", "unused_bytes")]
    assert figures == [64, 80, 16]


def test_a_shard_stays_while_another_load_wants_it_or_a_server_maps_it(box, nvml, shards, loader):
    box.start()
    server, slow, quick = loader(shards, prefix=[]), loader(shards), loader(shards)
    server.do("map", 1, 33)
    until_cached(shards, 32, 32, 32, 32)
    for number in range(4):
        quick.do("map", number, 33)
        quick.do("close", number)
    quick.end()
    box.client.wait("2")
    assert cached_mib(shards) == [32, 32, 32, 32]
    slow.do("map", 2, 33)
    until_cached(shards, 0, 32, 32, 32)


def test_what_is_read_ahead_follows_the_request_and_the_record_tells_of_it(box, shards, loader):
    box.start(presets={"p": {"kind": "command", "command": ["true"], "model": "m", "readahead": False}})

    def run(*options, command=("sleep", "0.2")):
        assert box.cli("run", "--memory", "64MiB", "--model", "m", *options, "--", *command).returncode == 0
        return last_load(box)

    assert run("--readahead", "OFF")["window_bytes"] == 0
    assert "sparsely" in run("--pattern", "sparse")["window_basis"]
    assert "direct I/O" in run(command=[*python(""), "--load-mode", "dio"])["window_basis"]
    assert box.client.wait(box.client.run_preset("p")["id"])["load"]["window_basis"] == "given"
    assert cached_mib(shards) == [0, 0, 0, 0]

    load = loader(shards, "--shards", "1,3")
    until_cached(shards, 32, 0, 32, 0)
    load.do("direct", 0)
    until(lambda: "direct I/O" in box.jobs()[0]["load"]["window_basis"])
    assert "loaded " in box.cli("why", box.jobs()[0]["id"]).stdout
    load.end()

    partial, warm = run(command=safetensors_loader(shards)), run(command=safetensors_loader(shards))
    assert [(each["cache"], round(each["read_bytes"] / MIB)) for each in (partial, warm)] == [
        ("partial", 64),
        ("warm", 0),
    ]
    chill(shards)
    assert run("--readahead", "off", command=safetensors_loader(shards))["major_faults"] > 0
    assert "cold, loaded 128 MiB of 128 MiB" in box.cli("show", box.jobs()[0]["id"]).stdout


def test_gpu_work_that_memfree_does_not_cover_starts_after_an_eviction(box, nvml, shards):
    unknown = box.folder / "video.bin"
    unknown.write_bytes(bytes(600 * MIB))
    box.start(memory={"floor": "0B"}).cli("load", "m").check_returncode()
    assert box.client.wait(box.submit(["true"], gpu=True))["evicted_bytes"] == 0
    assert cached_mib(shards) == [32, 32, 32, 32]

    # The claim is never allocated. The unknown file's pages make it grantable, and hostd leaves that.
    meminfo = read_meminfo()
    if meminfo.available_bytes - meminfo.free_bytes < 512 * MIB:
        pytest.skip("too little is cached for a grantable claim to exceed MemFree")
    command = ["fincore", "--bytes", "--noheadings", "--output", "RES", *map(str, shards)]
    job_id = box.submit(command, gpu=True, memory=(meminfo.available_bytes + meminfo.free_bytes) // 2)
    assert box.output_of(job_id).split() == ["0"] * 4
    assert round(box.client.job(job_id)["evicted_bytes"] / MIB) == 128
    assert cached_mib([unknown]) == [600]
    assert "evicted  128 MiB" in box.cli("show", job_id).stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be two users")
def test_an_ordinary_user_follows_roots_container_through_the_hub_caches_links(box, nvml, docker, shards, loader):
    snapshot = move_to_hub_cache(box.folder / "m", box.folder / "hub", "org/m")
    links = [snapshot / each.name for each in shards]
    os.chown(box.folder, 65534, 65534)
    (box.folder / "docker.sock").chmod(0o666)
    box.start(prefix=AS_NOBODY)
    load = loader(links, prefix=[])
    docker.containers.append(Container("c" * 64, "vllm", load.process, removes_itself=False, options={}))
    request = {"kind": "command", "command": ["sleep", "600"], "cwd": "/", "memory": "64MiB", "container": "vllm"}
    reading = {"model": "org/m", "stores": {"HF_HUB_CACHE": str(box.folder / "hub")}, "readahead": "28MiB"}
    assert box.request("POST", "/v1/jobs", request | reading).status == 201
    until_cached(links, 16, 0, 0, 0)
    load.do("map", 0, 32)
    until_cached(links, 32, 16, 0, 0)
    load.do("close", 0)
    load.do("read", 1, 1)  # of which nothing shows but the open file
    until_cached(links, 0, 32, 0, 0)
    assert box.client.job("1")["load"]["cache"] == "cold"


def test_a_load_job_outlasts_the_daemon_and_keeps_to_the_cap(box, shards):
    box.start(storage={"mounts": {str(box.folder): {"bandwidth": "40MB/s"}}})
    job_id = box.cli("load", "--detach", "m").stdout.strip()
    assert until(lambda: box.client.job(job_id)["progress"]) < 1
    box.kill_daemon()
    job = box.restart().client.wait(job_id)
    assert (job["outcome"], job["kind"], cached_mib(shards)) == ("succeeded", "load", [32, 32, 32, 32])
    assert job["load"]["mount"] == str(box.folder)
    assert job["load"]["read_bytes"] / job["load"]["duration_s"] < 44e6


def test_an_interrupted_load_job_starts_again(box, shards):
    box.start(storage={"mounts": {str(box.folder): {"bandwidth": "80MB/s"}}})
    job_id = box.client.load(box.folder / "m", preemptible=True)["id"]
    box.job_in("running", job_id)
    box.client.interrupt(job_id)
    job = box.client.wait(job_id)
    assert (job["outcome"], job["interruptions"]) == ("succeeded", 1)
    assert job["load"]["loaded_bytes"] == job["load"]["size_bytes"] > 0


def test_tune_saves_a_window_that_auto_then_takes(box, shards):
    tuned = json.loads(box.start().cli("tune", "m", "--windows", "32MiB", "--rounds", 1, "--json").stdout)
    assert [trial["window_bytes"] for trial in tuned["trials"]] == [0, 32 * MIB]
    assert [job["load"]["cache"] for job in box.jobs()[::-1][:3]] == ["cold", "warm", "warm"]
    assert box.client.tunings()["tunings"] == [tuned["saved"]]
    record = box.client.wait(box.submit(["true"], model=box.folder / "m"))["load"]
    assert (record["window_bytes"], record["window_basis"]) == (
        tuned["saved"]["window_bytes"],
        "measured by 'hostd tune'",
    )

    failed = box.cli("tune", "m", "--", "false")
    assert (failed.returncode, "exit code 1), so nothing was saved" in failed.stderr) == (1, True)


def test_tune_refuses_a_model_too_small_to_measure(box):
    write_model(box.folder / "tiny", 2, 4)
    refused = box.start().cli("tune", "tiny")
    assert (refused.returncode, "too small to measure" in refused.stderr) == (1, True), refused.stderr
    assert (box.jobs(), box.client.tunings()["tunings"]) == ([], [])
