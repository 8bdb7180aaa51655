"""A short entry is completed from its command."""

import pytest

from hostd.daemon.config_file import read_config
from hostd.errors import InvalidRequestError


@pytest.fixture
def entry(tmp_path, monkeypatch):
    def entry(text, rest=""):
        (tmp_path / "c.yaml").write_text(f"services:\n  a: {{{text}}}\n{rest}")
        return read_config(tmp_path / "c.yaml").services["a"]

    monkeypatch.delenv("OLLAMA_HOST", raising=False)
    return entry


@pytest.mark.parametrize(
    ("text", "kind", "url", "added"),
    [
        ('command: [llama-server, --port, "{{ port }}"]', "llamacpp", None, ["--port", "{{port}}"]),
        ("command: [/opt/llama-server, -m, a.gguf]", "llamacpp", None, ["--host", "127.0.0.1", "--port", "{{port}}"]),
        ("command: [vllm, serve, m, --host, '::', --port=8001]", "vllm", "http://[::1]:8001", []),
        ("command: [ollama, serve]", "ollama", "http://127.0.0.1:11434", []),
        ("command: [ollama, serve], env: {OLLAMA_HOST: '0.0.0.0:9'}", "ollama", "http://127.0.0.1:9", []),
        ("command: [./speak, --port, 8006]", "generic", "http://127.0.0.1:8006", []),
        ('command: [./speak], env: {PORT: "{{port}}"}', "generic", None, ["./speak"]),
        ('kind: vllm, command: [./up.sh, "{{port}}"]', "vllm", None, ["./up.sh", "{{port}}"]),
        ("command: [uv, run, vllm, serve, m]", "vllm", None, ["--port", "{{port}}"]),
        ("command: [bash, -c, 'cd /a && vllm serve m']", "vllm", "http://127.0.0.1:8000", []),
        ("command: [docker, run, -p, '7:7', -p, '81:8000', vllm/vllm-openai, m]", "vllm", "http://127.0.0.1:81", []),
        ("command: [docker, run, -p, '10.0.0.2:81:80', speech]", "generic", "http://10.0.0.2:81", []),
        ("command: [docker, run, --network=host, i, sglang, serve, m]", "sglang", "http://127.0.0.1:30000", []),
        ("command: [docker, exec, box, trtllm-serve, m, --port, 81]", "trtllm", "http://127.0.0.1:81", []),
        ("command: [sh, -c, 'vllm serve m --port $P'], env: {P: 81}", "vllm", "http://127.0.0.1:81", []),
        ("command: [vllm, serve, m, --headless]", "vllm", None, ["--headless"]),
    ],
)
def test_the_command_gives_the_kind_and_the_address(entry, text, kind, url, added):
    read = entry(f"{text}, on_demand: true")
    assert (read.kind, read.url, read.command[len(read.command) - len(added) :]) == (kind, url, added)


@pytest.mark.parametrize(
    ("text", "rest", "message"),
    [
        ("command: [./speak]", "", 'services.a.command: does not say which port it serves on; write "{{port}}"'),
        ("command: [speak, {{port}}]", "", "put quotes around a value that begins with a brace"),
        ("command: [docker, run, -p, '9:9', i, vllm, serve, m]", "", "does not say which port"),
        ("command: [sh, -c, 'vllm serve m --port $P']", "", "does not say which port"),
        ("start_command: [./up], stop_command: [./down]", "", "services.a.start_command: does not say which port"),
        ("container: a", "", "services.a.kind: is required"),
        ("kind: vllm, url: 'http://a', on_demand: true", "", "has on_demand, and no way to be started"),
        ("command: [ollama, serve], unload_after: 5m", "", "add 'on_demand: true'"),
        ("command: [ollama, serve], lend: {linger: 1m}", "", "add 'by: stop' or 'by: sleep'"),
        ("command: [ollama, serve], health: /x", "", "is for a generic server"),
        ("command: [ollama, serve], aliases: b", "  b: {command: [llama-server]}", "b names the service b too"),
        ("command: [ollama, serve]", "gateway: 127.0.0.1:11434", "is on port 11434, as the server of a is"),
        ("command: [ollama, serve]", "  b: {command: [ollama, serve], on_demand: true}", "11434, as a does"),
        ('command: [x, "{{port}}"], url: "http://a"', "", "services.a.url: has no port"),
    ],
)
def test_a_mistake_is_named_with_its_fix(entry, text, rest, message):
    with pytest.raises(InvalidRequestError) as refusal:
        entry(text, rest)
    assert message in str(refusal.value)
