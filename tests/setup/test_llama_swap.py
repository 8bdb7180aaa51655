"""`hostd import llama-swap`. Every result is read back as the daemon would read it."""

import json
import re
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml

from hostd.daemon.config_file import read_config
from hostd.setup.llama_swap.conversion import convert
from tests.support.box import free_port

SAMPLE = Path(__file__).with_name("llama-swap.yaml")
SERVE = "serve --port ${PORT}"
LLAMA = "llama-server --port ${PORT} -m /a.gguf"


@pytest.fixture
def imported(tmp_path):
    def run(models, environment=None, **top):
        (tmp_path / "swap.yaml").write_text(yaml.safe_dump({"models": models, **top}, sort_keys=False))
        conversion = convert(tmp_path / "swap.yaml", environment or {})
        (tmp_path / "hostd.yaml").write_text(conversion.text)
        config = read_config(tmp_path / "hostd.yaml")
        run.gateway = config.gateway
        return config.services, "\n".join(conversion.notes)

    return run


def test_the_guide_shows_what_it_prints(box):
    done = box.cli("import", "llama-swap", SAMPLE)
    guide = (Path(__file__).parents[2] / "docs/llama-swap.md").read_text()
    assert done.returncode == 0
    assert SAMPLE.read_text() in guide
    assert done.stdout + done.stderr in guide


def test_an_imported_model_answers_through_the_gateway(box):
    (box.folder / "echo.py").write_text(
        "import http.server as h, sys\n"
        "class Echo(h.BaseHTTPRequestHandler):\n"
        "    def do_POST(self):\n"
        "        body = self.rfile.read(int(self.headers.get('Content-Length', 0)))\n"
        "        self.send_response(200); self.end_headers(); self.wfile.write(body)\n"
        "    do_GET = do_POST\n"
        "h.HTTPServer(('127.0.0.1', int(sys.argv[1])), Echo).serve_forever()\n"
    )
    model = {"cmd": f"{sys.executable} ./echo.py ${{PORT}}", "aliases": ["gpt"], "useModelName": "inner"}
    (box.folder / "swap.yaml").write_text(yaml.safe_dump({"models": {"org/echo": model}}))
    services = yaml.safe_load(box.cli("import", "llama-swap", "swap.yaml").stdout)["services"]
    box.start(gateway=(address := f"127.0.0.1:{free_port()}"), services=services)
    request = urllib.request.Request(
        f"http://{address}/v1/chat/completions", b'{"model": "gpt"}', {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=60) as reply:
        assert json.load(reply) == {"model": "inner"}
    assert box.cli("service", "stop", "org/echo").returncode == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a \\  \n  # ${gone}\n b\\\nc", ["a", "b", "c"]),
        ("""'{"a": 1}' "b c"d '' e\\ f""", ['{"a": 1}', "b cd", "", "e f"]),
        (r'"\$HOME \"a\" \n" a#b', ['$HOME "a" \\n', "a#b"]),
        ("${commented}", ["x", "y"]),
        ("no 1e3 010 ~ 22:30 café", ["no", "1e3", "010", "~", "22:30", "café"]),
    ],
)
def test_a_command_is_split_as_llama_swap_splits_it(imported, text, words):
    services, _ = imported({"a": {"cmd": f"{SERVE} {text}"}}, macros={"commented": "x\n# not this\ny"})
    assert services["a"].command == ["serve", "--port", "{{port}}", *words]


def test_macros_nest_and_a_models_own_come_first(imported):
    macros = {"size": 1, "flags": "-c ${size} -m ${env.STORE}/${MODEL_ID}"}
    env = ["AT=${PORT}", "KEPT=a=${PATH}", "stray"]
    models = {"a": {"cmd": SERVE + " ${flags}", "macros": {"size": 2}, "env": env}, "b": {"cmd": SERVE + " ${flags}"}}
    services, notes = imported(models, {"STORE": "/secret"}, macros=macros)
    assert [each.command[3:] for each in services.values()] == [
        ["-c", "2", "-m", "/secret/a"],
        ["-c", "1", "-m", "/secret/b"],
    ]
    assert services["a"].env == {"AT": "{{port}}", "KEPT": "a=${PATH}"}
    assert "a: left out item 3 of env" in notes
    assert "b: wrote in the value of STORE" in notes
    assert "secret" not in notes


def test_times_and_preloads_carry_over(imported):
    models = {name: {"cmd": SERVE, "ttl": ttl} for name, ttl in {"a": None, "b": -1, "c": 0, "d": 61}.items()}
    models["d"]["aliases"] = ["first"]
    services, _ = imported(models, globalTTL=7200, healthCheckTimeout=1, hooks={"on_startup": {"preload": ["first"]}})
    assert [each.unload_after for each in services.values()] == [7200, 7200, None, 61]
    assert [name for name, each in services.items() if each.autostart] == ["d"]
    assert {(each.start_timeout, each.on_demand) for each in services.values()} == {(15, True)}


def test_models_that_shared_a_port_no_longer_do(imported):
    proxy = {"proxy": "http://127.0.0.1:8080"}
    services, notes = imported(
        {
            "a": {"cmd": "serve --port 8080", **proxy},
            "b": {"cmd": "serve --port=8080 -c 8080", "cmdStop": "fuser -k 8080/tcp", **proxy},
            "c": {"cmd": "docker run -p 8080:8080 image --port 8080", **proxy},
            "d": {"cmd": "llama-server --port 8080"},
            "e": {"cmd": "/serve.sh", **proxy},
        }
    )
    assert {name: (each.url, " ".join(each.command)) for name, each in services.items()} == {
        "a": ("http://127.0.0.1:8080", "serve --port 8080"),
        "b": (None, "serve --port={{port}} -c 8080"),
        "c": (None, "docker run -p {{port}}:8080 image --port 8080"),
        "d": (None, "llama-server --port {{port}}"),
    }
    assert services["b"].stop_command == ["fuser", "-k", "{{port}}/tcp"]
    assert "e: not imported: has port 8080, as a does" in notes
    assert imported.gateway.port == 8081


def test_an_unusual_proxy_gets_a_fixed_port(imported):
    proxies = {"a": "http://localhost:${PORT}", "b": "https://127.0.0.1:${PORT}/api"}
    services, _ = imported({name: {"cmd": SERVE, "proxy": each} for name, each in proxies.items()}, startPort=9000)
    assert [each.url for each in services.values()] == [None, "https://127.0.0.1:9001/api"]


@pytest.mark.parametrize("is_under_routing", [False, True])
def test_a_persistent_model_is_never_released_where_hostd_can_do_that(imported, is_under_routing):
    models = {name: {"cmd": LLAMA} for name in ("kept", "timed", "left", "right")} | {"unsized": {"cmd": SERVE}}
    models["timed"]["ttl"] = 60
    groups = {
        "together": {"persistent": True, "swap": False, "members": ["kept", "timed", "unsized"]},
        "in turn": {"persistent": True, "members": ["left", "right"]},
    }
    top = {"routing": {"router": {"settings": {"groups": groups}}}} if is_under_routing else {"groups": groups}
    services, notes = imported(models, **top)
    assert [name for name, each in services.items() if not each.on_demand] == ["kept"]
    assert re.findall(r"(\w+): left out persistent", notes) == ["timed", "left", "right", "unsized"]


@pytest.mark.parametrize(
    ("model", "note"),
    [
        ({"cmdStop": "kill ${PID}"}, "left out cmdStop"),
        ({"checkEndpoint": "none"}, "left out 'checkEndpoint: none'"),
        ({"cmd": LLAMA, "checkEndpoint": "/props"}, "left out checkEndpoint"),
        ({"unlisted": True}, "left out unlisted"),
        ({"filters": {"setParamsByID": {"${MODEL_ID}": {}, "${MODEL_ID}:low": {}}}}, "left out the names a:low,"),
        ({"aliases": ["b", "a"]}, "left out the alias b"),
        ({"name": "A", "concurrencyLimit": 2}, "left out name, concurrencyLimit"),
        ({"cmd": SERVE + " -m models/a.gguf"}, "hostd looks for models/a.gguf in your home folder"),
    ],
)
def test_what_has_no_equivalent_is_named(imported, model, note):
    services, notes = imported({"a": {"cmd": SERVE} | model, "b": {"cmd": SERVE}})
    assert f"a: {note}" in notes
    assert (services["a"].stop_command, services["a"].health, services["a"].aliases) == (None, None, ())


def test_the_files_other_keys_are_named_and_their_secrets_are_not(imported):
    _, notes = imported({"a": {"cmd": SERVE}}, apiKeys=["sk-1"], peers={"far": {"apiKey": "sk-2"}}, logLevel="info")
    assert re.findall(r"^left out (\w+)", notes, re.MULTILINE) == ["peers", "apiKeys", "logLevel"]
    assert "sk-" not in notes


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (None, "cmd: is required"),
        ("serve", "should hold keys and values"),
        ({"cmd": ["serve"]}, "cmd: should be a valid string"),
        ({"cmd": "# serve"}, "cmd: is empty"),
        ({"cmd": "serve"}, "does not say which port"),
        ({"cmd": SERVE + " 'a"}, "never closed"),
        ({"cmd": SERVE + " \0"}, "NUL"),
        ({"cmd": "${nothing}"}, "${nothing}, which is not defined"),
        ({"cmd": "${env.UNSET}"}, "needs the environment variable UNSET"),
        ({"cmd": "${ping}"}, "ping -> pong -> ping"),
        ({"cmd": "${twice40}"}, "grows past"),
        ({"cmd": "${table}"}, "is not text"),
        ({"cmd": SERVE, "ttl": "5m"}, "ttl: should be a whole number"),
        ({"cmd": SERVE, "ttl": -2}, "ttl: is negative"),
        ({"cmd": SERVE, "proxy": "localhost:1"}, "is not a URL"),
        ({"cmd": SERVE, "proxy": "http://localhost:99999"}, "out of range"),
    ],
)
def test_a_bad_model_spoils_only_itself(imported, model, cause):
    macros = {"ping": "${pong}", "pong": "${ping}", "table": {"a": 1}, "twice0": ""}
    macros |= {f"twice{n + 1}": f"${{twice{n}}}" * 2 for n in range(40)}
    services, notes = imported({"bad": model, "good": {"cmd": SERVE}}, macros=macros)
    assert list(services) == ["good"]
    assert re.search(f"^bad: not imported: .*{re.escape(cause)}", notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "has no models"),
        ("services: {}", "has no models"),
        ("models: [a", "swap.yaml:1: "),
        ("models: [a]", "models: should hold keys and values"),
        ("models: {a: {cmd: ''}}", "has no model that hostd could run"),
        pytest.param("#" * 2**21, "over 1 MiB", id="huge"),
    ],
)
def test_a_bad_file_prints_no_config(box, text, cause):
    if text is not None:
        (box.folder / "swap.yaml").write_text(text)
    done = box.cli("import", "llama-swap", "swap.yaml")
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
