"""The ways in which owners launch servers: as running processes, and as commands in a config."""

import json
import os
from dataclasses import replace

import pytest

from hostd.config.services import ServiceConfig
from hostd.core.leases import Container, ProcessId
from hostd.core.units import GIB
from hostd.daemon.monitor.gpu_holders import name_of
from hostd.machine import procfs
from hostd.machine.containers.engine import Description
from hostd.machine.processes import Process, ProcessTable
from hostd.servers.adapters import adapters
from hostd.servers.discovery import find_orphaned_engines, find_servers
from hostd.servers.protocol import Launch, Traffic
from tests.support.box import DATA

CASES = {each["name"]: each for each in json.loads((DATA / "launches.json").read_text())["cases"]}
BASE = 5_000_000  # above the kernel's limit, so that nothing of this machine's is read
IN_BOX = "3f" * 32
LIMITS = {None: (None, None), "weights + 6G": (None, 6 * GIB), "110 GiB": (110 * GIB, None)}


def process(pid, parent, command, container_id=None):
    words = command.split() if isinstance(command, str) else command
    return Process(ProcessId("", BASE + pid, pid), BASE + parent, tuple(words), container_id)


def table_of(case):
    """Return the table, and the processes that hold memory."""
    places = {"apart": (2, 0), "parent": (4, 0), "child": (10, 5)}
    container = IN_BOX if any(each["relation"] == "apart" for each in case["related"]) else None
    processes, holding = [process(5, 4, case["argv"], container)], set()
    for number, each in enumerate(case["related"]):
        pid, parent = places[each["relation"]]
        processes.append(process(pid + number * (pid == 10), parent, each["argv"], container))
        holding |= {processes[-1].pid} if each["holds_memory"] else set()
    return ProcessTable(processes), holding


@pytest.mark.parametrize("name", CASES)
def test_each_shape_is_read_rightly(name, tmp_path, monkeypatch):
    (table, holding), right = table_of(CASES[name]), CASES[name]["right"]
    if name == "comfy-playbook":  # only its folder gives it away
        (tmp_path / "ComfyUI").mkdir()
        monkeypatch.chdir(tmp_path / "ComfyUI")
        table = ProcessTable([Process(procfs.identify(os.getpid()), 0, tuple(CASES[name]["argv"]))])
    found = find_servers(table, {}, {})
    if right["kind"] in (None, "unknown"):
        assert found == []
        return
    [server] = found
    read = {"kind": server.kind, "port": server.port, "share": server.launch.share, "model": server.launch.model}
    assert read == {key: right[key] for key in read}
    assert holding <= server.pids
    assert server.launch.lacks_share == right.get("unlimited", False)
    if server.launch.share is None:
        assert (server.launch.limit_bytes, server.launch.kv_cache_bytes) == LIMITS[right.get("limit")]


def test_an_engine_with_no_adapter_is_named_by_its_script():
    tables = [table_of(each)[0] for each in CASES.values() if each["right"]["kind"] == "unknown"]
    names = [name_of(table.get(BASE + 5), table) for table in tables]
    assert names == ["dynamo.trtllm", "tensorfold", "ds4-server", "uvicorn server:app"]
    table = ProcessTable(
        [process(1, 0, "python3 -u /a/train.py"), process(2, 1, "python3 -c x --multiprocessing-fork")]
    )
    assert name_of(table.get(BASE + 2), table) == "train.py"


@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("vllm serve m --gpu-memory-util 0.6", {"share": 0.6}),
        ("vllm serve --port 81 m --gpu_mem=.5", {"share": 0.5, "model": "m"}),
        ("vllm serve --trust-remote-code m $MORE", {"model": "m", "lacks_share": False}),
        ("vllm serve m --kv-cache-memory=1024", {"kv_cache_bytes": 1024, "lacks_share": False}),
        ("vllm serve m --gpu-memory-utilization-gb=1.5", {"limit_bytes": 1.5 * GIB, "share": None}),
        ("vllm serve m --uds /run/v.sock", {"speaks_http": False}),
        ("vllm serve m --grpc --port 81", {"speaks_http": False, "port": None}),
        ("python -m vllm.entrypoints.launchers.api_server.entry --model m", {"model": "m"}),
        ("sglang serve m --mem-fraction 0.5", {"model": "m", "share": 0.5}),
        ("python -m sglang.launch_server --model m --nnodes 2 --node-rank 1", {"speaks_http": False}),
        ("trtllm-serve serve --port 81 m", {"model": "m", "port": 81}),
    ],
)
def test_other_spellings(command, read):
    [server] = find_servers(ProcessTable([process(1, 0, command)]), {}, {})
    assert {key: getattr(server.launch, key) for key in read} == read


def test_a_config_file_counts_only_as_vllm_reads_it_and_is_read_afresh(tmp_path):
    for share in (0.4, 0.5):
        (file := tmp_path / "v.yaml").write_text(f"gpu-memory-utilization: {share}\nheadless: false")
        assert adapters()["vllm"].launch_in(["vllm", "serve", "--config", str(file)]) == Launch(share=share)
    assert adapters()["vllm"].launch_in(["vllm", "serve", f"--config={file}"]) == Launch(lacks_share=True)


SERVE = "vllm serve m --port 81 --gpu-memory-utilization 0.6"


@pytest.mark.parametrize(
    "command",
    [
        ["/opt/nvidia/nvidia_entrypoint.sh", *SERVE.split()],
        ["uv", "run", "--with", "vllm", *SERVE.split()],
        ["bash", "-lc", f"pip install vllm && cd /vllm; exec {SERVE} >log 2>&1"],
        ["bash", "-c", "export A='b c'\n" + SERVE.replace(" --", " \\\n  --")],
        ["bash", "-c", f"{SERVE} # chat\necho --port 9"],
        ["su", "-", "owner", "-c", SERVE.replace("vllm", "uvx vllm@latest")],
        ["/bin/sh", "-e", "-c", *SERVE.split()],
        ["docker", "run", "--name", "vllm", "-p", "9:81", "image", "bash", "-c", SERVE],
        ["docker", "run", "--entrypoint", "vllm", "image", *SERVE.split()[1:]],
        ["podman", "run", "vllm/vllm-openai:latest", *SERVE.split()[2:]],
        ["sh", "-c", f"docker exec box {SERVE}"],
    ],
)
def test_a_command_is_read_behind_its_wrapper(command):
    assert adapters()["vllm"].launch_in(command) == Launch(81, share=0.6, model="m")
    assert [kind for kind, each in adapters().items() if each.command_in(command)] == ["vllm"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--enable-sleep-mode"),
        ('--enable-sleep-mode --speculative-config {"method":"mtp"}', "draft model"),
        ("--enable-sleep --speculative-config.model d", "draft model"),
        ('--enable-sleep-mode --speculative-config {"method":"ngram"}', None),
        ("--enable-sleep-mode -sc {} --sleep-preserve-parameter-names draft.*", None),
    ],
)
def test_vllm_may_sleep_only_if_that_frees_memory_and_loses_nothing(options, cause):
    obstacle = adapters()["vllm"].sleep_obstacle(process(1, 0, f"vllm serve m {options}"))
    assert cause in obstacle if cause else obstacle is None


@pytest.mark.parametrize("kind", ["vllm", "sglang", "trtllm"])
def test_a_monitor_wakes_nothing_and_no_route_that_changes_the_server_passes(kind):
    classify = adapters()[kind].classify
    assert (classify("GET", "/health"), classify("GET", "/health_generate")) == (Traffic.WATCH, Traffic.WATCH_IF_AWAKE)
    assert (classify("POST", "/v1/completions"), classify("POST", "/update_weights")) == (
        Traffic.WORK,
        Traffic.FORBIDDEN,
    )


def test_a_worker_is_an_orphan_without_its_server_and_is_named_once():
    engine, worker = process(1, 0, "VLLM::EngineCore"), process(2, 1, "VLLM::Worker_TP0")
    assert find_orphaned_engines(ProcessTable([worker]), []) == [worker]
    assert find_orphaned_engines(ProcessTable([engine, worker]), []) == [engine]


def test_a_ray_worker_is_not_counted_toward_a_vllm_that_uses_no_ray():
    table = ProcessTable([process(1, 0, "vllm serve m"), process(2, 0, "ray::RayWorkerWrapper.execute_method")])
    assert [len(each.pids) for each in find_servers(table, {}, {})] == [1, 1]


def matched(processes, containers, **ports):
    services = {name: ServiceConfig(kind="vllm", url=f"http://127.0.0.1:{port}") for name, port in ports.items()}
    found = find_servers(ProcessTable(processes), services, {}, containers)
    return {each.configured_as: (sorted(pid - BASE for pid in each.pids), each.is_apart) for each in found}


def described(init, published):
    return {IN_BOX: Description(IN_BOX, container=Container(IN_BOX, init.id), published=published)}


def test_a_container_is_the_service_on_its_published_port_and_is_never_guessed_at_while_the_engine_can_say():
    server = process(1, 0, "vllm serve m --port 2", IN_BOX)
    assert matched([server], described(server, {1: 2}), a=2, b=1) == {"b": ([1], False)}
    assert matched([server], described(server, {}), a=2) == matched([server], {}, a=2) == {None: ([1], False)}


@pytest.mark.parametrize("idling", ["sleep infinity", "/sbin/docker-init -- tail -f /dev/null", "/bin/bash"])
def test_an_idle_container_holds_several_servers_or_none(idling):
    init = process(1, 0, idling, IN_BOX)
    servers = [process(port, 0, f"vllm serve m --port {port}", IN_BOX) for port in (2, 3)]
    containers = described(init, {2: 2, 3: 3})
    assert matched([init], containers, a=2, b=3) == {}
    assert matched([init, servers[1]], containers, a=2, b=3) == {"b": ([3], True)}
    assert matched([init, *servers], containers, a=2, b=3) == {"a": ([2], True), "b": ([3], True)}


@pytest.mark.parametrize(
    ("cgroup", "unit", "container"),
    [
        ("/system.slice/vllm.service", "vllm.service", None),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/chat@a.service/inner", "chat@a.service", None),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/terminal.scope", None, None),
        (f"/system.slice/docker-{IN_BOX}.scope", None, IN_BOX),
        (f"/user.slice/user@1000.service/user.slice/libpod-{IN_BOX}.scope/container", None, IN_BOX),
        (f"/user.slice/user@1000.service/user.slice/libpod-conmon-{IN_BOX}.scope", None, None),
    ],
)
def test_a_cgroup_names_a_unit_or_a_container(cgroup, unit, container):
    line = f"0::{cgroup}\n".encode()
    assert (procfs.unit_in(line), procfs.container_in(line)) == (unit, container)


@pytest.mark.parametrize("text", ["a: 2001-13-45", "a: !!int x", "[" * 5000, "- a", "\0"])
def test_a_config_file_that_is_wrong_spoils_nothing(tmp_path, text):
    (tmp_path / "v.yaml").write_text(text)
    assert adapters()["vllm"].launch_in(["vllm", "serve", "m", "--config", str(tmp_path / "v.yaml")]).model == "m"


def test_a_config_file_that_is_a_fifo_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "v.yaml")
    assert adapters()["vllm"].launch_in(["vllm", "serve", "m", "--config", str(tmp_path / "v.yaml")]).model == "m"


@pytest.mark.parametrize(
    ("above", "session", "is_apart"),
    [
        ([["bash", "-c", "./start.sh & tail -f /dev/null"]], 1, False),
        (["sleep infinity"], 1, False),  # a script started the server, and then became this
        (["sleep infinity"], 9, True),
        (["s6-svscan", "s6-supervise vllm"], 9, False),
        (["python app.py"], 7, True),  # left behind by a `docker exec` that has ended
        (["/bin/bash"], 1, True),
        (["python3 /usr/bin/jupyter-lab --ip 0.0.0.0", "sh -c serve"], 1, True),
        (["/usr/sbin/sshd -D", "-bash"], 2, True),
    ],
)
def test_a_server_comes_back_only_if_its_containers_own_command_started_it(above, session, is_apart):
    chain = [replace(process(pid, pid - 1, each, IN_BOX), session_id=BASE + 1) for pid, each in enumerate(above, 1)]
    server = replace(process(9, len(above), "vllm serve m", IN_BOX), session_id=BASE + session)
    assert [each.is_apart for each in find_servers(ProcessTable([*chain, server]), {}, {})] == [is_apart]
