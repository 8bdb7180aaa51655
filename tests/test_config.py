import re
from pathlib import Path

import pytest

from hostd.config import Config, MemoryConfig, load_config
from hostd.core.units import GIB
from hostd.daemon.config_file import read_config
from hostd.errors import InvalidRequestError

SAMPLE = Path(__file__).parent.parent / "config.yaml"


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_config(tmp_path / "c.yaml")

    return load


def test_the_shipped_config_states_the_defaults():
    assert load_config(SAMPLE) == Config()


def test_the_shipped_configs_examples_are_valid(load):
    example = r"^  # (?! *(?:unit|unit_scope|container|api_key_env):)(?= *[a-z_-]+:)"  # those exclude other keys
    config = load(re.sub(example, "  ", SAMPLE.read_text(), flags=re.MULTILINE))
    assert (config.memory.floor, config.services["chat"].memory) == (8 * GIB, 70 * GIB)


@pytest.mark.parametrize("content", ["", "# nothing\n", "memory:\nservices:\n", "presets: {}\nschedules: {}\n"])
def test_every_key_is_optional(load, content):
    assert load(content) == Config()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(load, encoding):
    config = load("listen: off\r\nmemory:\r\n  floor: 8 gb\r\n".encode(encoding))
    assert (config.listen, config.memory.floor) == (None, 8 * 10**9)


def test_an_openai_base_url_names_the_same_server(load):
    assert load("services: {a: {kind: vllm, url: 'http://[::1]:8000/v1/'}}").services["a"].url == "http://[::1]:8000"


def test_a_server_is_named_as_its_makers_write_it(load):
    assert load("services: {a: {kind: vLLM, url: 'http://a'}}").services["a"].kind == "vllm"


def test_the_default_floor_suits_the_machine():
    assert [MemoryConfig().floor_bytes(total * GIB) for total in (256, 120, 30)] == [8 * GIB, 8 * GIB, 2 * GIB]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("memory:\n  floor: 8\n", ":2: memory.floor: '8' has no unit; add one, such as '8GiB'"),
        ("\nmemory:\n  flor: 8G\n", ":3: memory.flor: unknown key; did you mean 'floor'?"),
        ("ntfy://me:secret@host/topic: x\n", " ntfy://: unknown key"),
        ("colour: red\n", ":1: colour: unknown key; the keys here are listen, memory"),
        ("memory: 8GiB\n", ":1: memory: should hold keys and values"),
        ("memory:\n\tfloor: 8G\n", "use spaces, not tabs"),
        ("ffmpeg: a\nffmpeg: b\n", ":2: ffmpeg: is also set on line 1"),
        ("slots: {gpu: 1, gpu: 2}\n", ":1: gpu: is also set on line 1"),
        ("listen: 7411\n", ":1: listen: '7411' is not an address; write HOST:PORT"),
        ("start_timeout: 20\n", ":1: start_timeout: '20' is not a duration"),
        ("start_timeout: 22:30\n", "'22:30' is not a duration"),
        ("memory: {floor: 1G, critical: 2G}\n", "critical is above floor"),
        ("slots: {cpu_encode: 0}\n", "slots.cpu_encode: should be greater than or equal to 1"),
        ("services:\n  chat:\n    kind: vllm\n", ":2: services.chat.url: is required"),
        (
            "services:\n  chat: {kind: vlm, url: 'http://a'}\n",
            "chat.kind: should be one of comfyui, generic, llamacpp, llamacpp-rpc, ollama",
        ),
        ("services:\n  chat: {kind: vllm, url: 'localhost:80'}\n", "write it like http://127.0.0.1:8000"),
        ("ffmpeg: {{name}}\n", ":1: found unhashable key; put quotes around a value that begins with a brace"),
        ("- floor\n", "the file: should hold keys and values"),
        (b"ffmpeg: caf\xe9\n", "save it as UTF-8"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix(load, content, message):
    with pytest.raises(InvalidRequestError, match=rf"c\.yaml.*{re.escape(message)}"):
        load(content)


def test_the_manuals_complete_config_is_valid():
    root = Path(__file__).parent.parent
    assert (root / "examples/gb10.yaml").read_text() in (root / "docs/lending.md").read_text()
    services = read_config(root / "examples/gb10.yaml").services
    assert (services["chat"].lend.hours, services["images"].command[-1]) == (((3600, 6 * 3600),), "8188")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("lend: {by: stop}", "no way to be started again"),
        ("autostart: yes", "no way to be started"),
        ("command: vllm serve x", "a list of words"),
        ("command: [x], unit: u", "keep the one"),
        ("start_command: [x]", "no stop_command"),
        ("compose: {file: c.yaml, service: a}", "start with / or ~"),
        ("unit: --now", "not a unit's name"),
        ("api_key_file: key.txt", "start with / or ~"),
        ("lend: {by: sleep, hours: 11pm-6am}", "like 23:00-06:30"),
    ],
)
def test_a_service_that_could_not_work_is_refused(tmp_path, settings, cause):
    (tmp_path / "c.yaml").write_text(f"services:\n  chat: {{kind: vllm, url: 'http://127.0.0.1:8000', {settings}}}")
    with pytest.raises(InvalidRequestError, match=f"c.yaml:2: services.chat.*{cause}"):
        load_config(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("guard:\xa0off\nffmpeg: mine\n", "c.yaml:1: has a no-break space"),
        ("slots:\n  gpu: 1\n\xa0\xa0nvenc: 2\n  cpu_encode: 1\n", "c.yaml:3: has a no-break space"),
        ("```yaml\nguard: off\n```\n", "c.yaml:1: is a Markdown fence"),
    ],
)
def test_what_came_along_with_pasted_text_is_named(load, text, message):
    with pytest.raises(InvalidRequestError, match=message):
        load(text)


def test_merges_may_be_chained(load):
    entries = ["a: &a {kind: vllm, url: 'http://a'}", "b: &b {<<: *a, url: 'http://b', memory: 1G}"]
    entries += ["c: {<<: *b, url: 'http://c'}"]
    services = load("services:\n  " + "\n  ".join(entries)).services
    assert (services["c"].kind, services["c"].url, services["c"].memory) == ("vllm", "http://c", GIB)


@pytest.mark.parametrize("level", ["[{0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}]}}"])
def test_aliases_that_stand_for_billions_of_values_are_refused(load, level):
    levels = (f"k{number + 1}: &k{number + 1} {level.format(f'*k{number}')}" for number in range(30))
    with pytest.raises(InvalidRequestError, match=r"c\.yaml:\d+: is too large once its aliases"):
        load("\n".join(["k0: &k0 {a: b}", *levels]))


def test_a_name_may_hold_a_no_break_space(load):
    assert list(load("services: {'my\N{NO-BREAK SPACE}chat': {command: [ollama, serve]}}").services) == ["my\xa0chat"]
