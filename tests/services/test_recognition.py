import pytest

from hostd.config.services import ServiceConfig
from hostd.core.leases import ProcessId
from hostd.machine.processes import Process, ProcessTable
from hostd.servers import vllm
from hostd.servers.discovery import find_orphaned_engines, find_servers
from hostd.servers.protocol import Launch, Observation
from tests.support.box import DATA, free_port

NO_SUCH_PID = 5_000_000  # above the kernel's limit, so that nothing of this machine's is read


def process(pid, parent, command, container_id=None):
    return Process(ProcessId("", NO_SUCH_PID + pid, 0), NO_SUCH_PID + parent, tuple(command.split()), container_id)


def captured(server):
    heading, *rows = (DATA / f"process-trees/{server}.txt").read_text().splitlines()
    column = heading.rindex("COMMAND")
    return [process(*map(int, row.split()[:2]), row[column:].replace("\\_", "")) for row in rows]


@pytest.mark.parametrize(
    ("server", "kind", "processes", "port"),
    [
        ("vllm", "vllm", 4, 19110),
        ("ollama", "ollama", 2, None),
        ("llama-server", "llamacpp", 1, 19130),
        ("comfyui", "comfyui", 1, 19188),
    ],
)
def test_real_servers_are_recognised(server, kind, processes, port):
    [found] = find_servers(ProcessTable(captured(server)), {}, {})
    assert (found.kind, len(found.pids), found.port) == (kind, processes, port)


@pytest.mark.parametrize(
    "command",
    [
        *("grep vllm serve", "docker run image vllm serve m", "sudo vllm serve m", "vllm chat", "vllm serve --help"),
        *("python hostd run -- vllm serve m", "python -c vllm serve", "ollama run smol", "python app/main.py", ""),
    ],
)
def test_lookalikes_are_not(command):
    assert find_servers(ProcessTable([process(1, 0, command)]), {}, {}) == []


def test_ollamas_own_llama_server_is_ollamas():
    [found] = find_servers(ProcessTable([process(1, 0, "ollama serve"), process(2, 1, "llama-server -m m")]), {}, {})
    assert (found.kind, len(found.pids)) == ("ollama", 2)


def test_an_engine_is_an_orphan_only_without_its_server():
    whole, beheaded = ProcessTable(captured("vllm")), ProcessTable(captured("vllm")[1:])
    assert find_orphaned_engines(whole, find_servers(whole, {}, {})) == []
    assert [each.command for each in find_orphaned_engines(beheaded, [])] == [("VLLM::EngineCore",)]


@pytest.mark.parametrize(
    ("command", "launch"),
    [
        ("vllm serve m --gpu-memory-utilization 0.6 --port 81", Launch(81, share=0.6, model="m")),
        ("python3 -u -m vllm.entrypoints.openai.api_server --gpu_memory_utilization=.5", Launch(share=0.5)),
        ("vllm serve m", Launch(lacks_share=True, model="m")),
        ("vllm serve m --kv-cache-memory-bytes 20g", Launch(model="m", kv_cache_bytes=20 * 10**9)),
        ("vllm serve --config /no/such/file.yaml", Launch()),
    ],
)
def test_vllms_command_line(command, launch):
    assert vllm.ADAPTER.recognise(process(1, 0, command)) == launch


def test_vllms_config_file_counts_and_its_command_line_wins(tmp_path):
    (tmp_path / "v.yaml").write_text("gpu-memory-utilization: 0.4\nport: 81\n")
    assert vllm.ADAPTER.recognise(process(1, 0, f"vllm serve --config {tmp_path}/v.yaml --port 82")) == Launch(
        82, share=0.4
    )


def test_vllms_real_metrics():
    busy, asleep = (vllm.parse_metrics((DATA / f"vllm/metrics-{name}.txt").read_text()) for name in ("busy", "asleep"))
    assert busy == Observation(False, 0.92, False, 0.011049723756906049, 2, 1, work_marks=frozenset({"45.0"}))
    assert asleep.is_asleep
    assert vllm.parse_metrics("") == Observation()


def test_a_configured_service_falls_back_on_the_command_line():
    mine, other, mapped = free_port(), free_port(), free_port()
    table = ProcessTable([process(1, 0, f"vllm serve a --port {other}"), process(2, 0, f"vllm serve b --port {mine}")])
    in_docker = ProcessTable([process(3, 0, "vllm serve c --port 8000", container_id="3f" * 32)])

    def matched(table, port):
        found = find_servers(table, {"chat": ServiceConfig(kind="vllm", url=f"http://127.0.0.1:{port}")}, {})
        return [each.top.pid - NO_SUCH_PID for each in found if each.configured_as == "chat"]

    assert (matched(table, mine), matched(table, mapped), matched(in_docker, mapped)) == ([2], [], [3])
