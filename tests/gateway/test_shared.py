"""One address for every service's models."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import yaml

from hostd.core.units import MIB
from tests.support.box import is_running, until
from tests.support.stand_ins import StandIn, call, open_url

CHAT = "/v1/chat/completions"
pytestmark = [pytest.mark.long, pytest.mark.usefixtures("paper")]


def serve(box, *engines, entries=None, **config):
    services = {each.name: each.on_demand | {"memory": "1GiB"} | (entries or {}).get(each.name, {}) for each in engines}
    box.start(services=services, **{"gateway": "127.0.0.1:0"} | config)
    return box.client.status()["gateway"]


def listed(url):
    return [each["id"] for each in call(f"{url}/v1/models").body["data"]]


def test_each_name_reaches_its_own_server_under_the_name_that_that_expects(box):
    a, b, hidden = (StandIn.engine(box, name) for name in ("a", "b", "hidden"))
    url = serve(box, a, b, hidden, entries={"a": {"aliases": ["gpt-4o"]}, "hidden": {"in_gateway": False}})
    assert (listed(url), a.journal() + b.journal()) == (["a", "gpt-4o", "b"], [])
    for asked, model in [("a", "org/a"), ("gpt-4o", "org/a"), ("b", "org/b"), ("org/b", "org/b")]:
        assert call(url + CHAT, {"model": asked}).body["model"] == model
    for path in ("/v1/embeddings", "/v1/responses", "/v1/messages", "/v1/rerank", "/v1/images/generations"):
        assert call(url + path, {"model": "b"}).body["path"] == path
    assert (box.service("a")["requests"], box.service("b")["requests"]) == (2, 7)

    unknown = call(url + CHAT, {"model": "hidden"})
    assert (unknown.status, unknown.body["error"]["type"]) == (404, "model_not_found")
    assert unknown.body["error"]["message"].endswith("the models are a, gpt-4o, b, org/a, org/b")

    assert box.cli("service", "sleep", "a").returncode == 0
    box.client.reload()
    url = box.client.status()["gateway"]
    assert (box.service("a")["state"], call(f"{url}/v1/models/org/a").body["owned_by"]) == ("down", "a")
    assert call(url + CHAT, {"model": "org/a"}).status == 200


def test_only_the_models_name_changes_in_a_body(box):
    url = serve(box, StandIn.engine(box, "a"))
    sent = r'{"tools": [{"model": "a"}], "text": "\"model\": \ud83d \\", "model" : "a", "n": 1.50}'
    assert call(url + CHAT, sent.encode()).body["head"] == sent.replace(' : "a"', ' :"org/a"')

    audio = b'RIFF\r\n--edg\r\n\r\nname="model"\xff'
    parts = [(b'name="file"; filename="model"', audio), (b"name=model", b"a")]
    form = b"".join(b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % each for each in parts)
    headers = {"Content-Type": 'multipart/form-data; boundary="edge"'}
    heard = call(f"{url}/v1/audio/transcriptions", form + b"--edge--\r\n", headers=headers)
    assert heard.body == {"model": "org/a", "file": audio.hex()}


def test_refusals_come_in_the_callers_dialect_and_start_nothing(box):
    url = serve(box, a := StandIn.engine(box, "a"), limits={"request_body": "1MiB"})
    for_anthropic = call(f"{url}/v1/messages", {"model": "nope"}).body
    assert (for_anthropic["type"], for_anthropic["error"]["type"]) == ("error", "not_found_error")
    assert "does not speak this API" in call(f"{url}/api/chat", {"model": "a"}).body["error"]
    for body in (b"", b"model=a", b'{"model": 7}', b'["model", "a"]', b'{"model": "a'):
        assert "names a model in 'model'; the models are a" in call(url + CHAT, body, method="POST").body["detail"]
    assert call(url + CHAT, b" " * (MIB + 1)).body["code"] == "request_too_large"
    for path in ("/sleep", "/api/pull", "/v1/load_lora_adapter", f"{CHAT}/../../../sleep"):
        assert "only the routes that infer or list" in call(url + path, {"model": "a"}).body["detail"]
    assert call(url + CHAT, {"model": "a"}, headers={"Origin": "https://example.org"}).status == 403
    assert call(url + CHAT, {"model": "a"}, headers={"Host": "example.org"}).status == 403
    assert a.journal() == []


def test_entry_is_checked_before_the_body_is_read_and_a_token_goes_no_further(box):
    url = serve(box, StandIn.engine(box, "a"))
    token = box.cli("token").stdout.strip()
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request("POST", CHAT, headers={"Content-Length": str(50 * MIB), "Origin": "https://example.org"})
        assert connection.getresponse().status == 403
    headers = {"Origin": "https://example.org", "Authorization": f"Bearer {token}"}
    answer = call(url + CHAT, {"model": "a"}, headers=headers)
    assert ("Authorization" in answer.body["headers"], answer.headers["Access-Control-Allow-Origin"]) == (False, "*")


def test_large_bodies_wait_for_room_and_are_not_copied(box):
    url = serve(box, a := StandIn.engine(box, "a"), limits={"request_body": "40MiB", "request_bodies": "80MiB"})
    body = json.dumps({"image": "A" * 38 * MIB, "model": "a"}, separators=",:").encode()
    assert call(url + CHAT, {"model": "a"}).status == 200
    before_bytes = psutil.Process(box.daemon.pid).memory_info().rss
    a.set("hold answer")
    with ThreadPoolExecutor() as pool:
        answers = [pool.submit(call, url + CHAT, body) for _ in range(5)]
        a.reach("answer", times=6)  # a body that has been sent makes room, though its reply has not come
        a.unset("hold answer")
        assert [each.result().body["size"] for each in answers] == [len(body) + len("org/")] * 5
    with Path(f"/proc/{box.daemon.pid}/status").open() as status:
        [peak_kib] = (int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak_kib * 1024 - before_bytes < 120 * MIB


def test_a_stream_is_kept_alive_through_a_start_and_hides_no_failure(box):
    engines = [StandIn.engine(box, name) for name in ("good", "broken", "fussy")]
    engines[1].set("cannot start")
    engines[2].set("refuses")
    url = serve(box, *engines)
    for each in engines:
        each.set("hold start")
    with ThreadPoolExecutor() as pool:
        streams = list(pool.map(lambda each: open_url(url + CHAT, {"model": each.name, "stream": True}), engines))
    assert [each.readline() for each in streams] == [b": waiting for the model\n"] * 3
    for each in engines:
        each.unset("hold start")
    good, broken, fussy = ([line for line in each if line.strip() and line[:1] != b":"] for each in streams)
    assert good == [b"data: org/good\n", b"data: [DONE]\n"]
    assert "the weights are damaged" in json.loads(broken[0].removeprefix(b"data:"))["error"]["message"]
    assert "no answer from org/fussy" in json.loads(fussy[0].removeprefix(b"data:"))["error"]["message"]


def test_a_failed_start_gives_the_end_of_its_log(box):
    url = serve(box, a := StandIn.engine(box, "a"))
    a.set("cannot start")
    refusal = call(url + CHAT, {"model": "a"})
    assert (refusal.status, "the weights are damaged" in refusal.body["error"]["message"]) == (503, True)
    assert box.cli("service", "logs", "a", "-n", 1).stdout == "error: the weights are damaged\n"
    assert call(url + CHAT, {"model": "a"}).status == 503
    assert a.journal() == ["start"]


def test_a_503_names_the_holder_and_says_when_the_plan_expects_room(box):
    url = serve(box, StandIn.engine(box, "a"), entries={"a": {"memory": "70GiB", "max_wait": 0}})
    box.job_in("running", box.submit(["sleep", "600"], memory="60GiB", estimate="10m", name="fine-tune"))
    refusal = call(url + CHAT, {"model": "a"})
    assert (refusal.status, refusal.body["reason"]["code"]) == (503, "needs_memory")
    assert "held by job 1, fine-tune (60.0 GiB)" in refusal.body["detail"]
    assert 500 < int(refusal.headers["Retry-After"]) <= 600


def test_a_request_starts_a_managed_service_unless_its_owner_stopped_it(box):
    url = serve(box, StandIn.engine(box, "a"), entries={"a": {"on_demand": False}})
    assert call(url + CHAT, {"model": "a"}).status == 200
    assert box.cli("service", "stop", "a").returncode == 0
    assert "'hostd service start a' starts it" in call(url + CHAT, {"model": "a"}).body["detail"]


def test_a_reload_names_a_service_with_an_old_command_until_it_is_restarted(box):
    a = StandIn.engine(box, "a", HEALTH="/alive")
    url = serve(box, a, entries={"a": {"health": "/alive"}})
    assert "--new" not in call(url + CHAT, {"model": "a"}).body["arguments"]
    config = box.folder / "config.yaml"
    config.write_text(config.read_text().replace("- --port", "- --new\n    - --port"))
    assert "a still runs its old command; 'hostd service restart a'" in box.cli("reload").stderr
    assert box.cli("service", "restart", "a").returncode == 0
    assert "--new" in call(box.client.status()["gateway"] + CHAT, {"model": "a"}).body["arguments"]
    assert until(lambda: not box.client.status()["warnings"])


def test_requests_that_wait_for_one_start_all_get_the_servers_own_name(box):
    url = serve(box, StandIn.engine(box, "a"))
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: call(url + CHAT, {"model": "a"}).body.get("model"), range(4))
        assert list(answers) == ["org/a"] * 4


def test_a_monitor_of_the_configured_health_route_starts_nothing(box):
    serve(box, a := StandIn.engine(box, "a"), entries={"a": {"health": "/alive", "gateway": "127.0.0.1:0"}})
    assert (call(f"{a.gateway}/alive").status, a.journal()) == (503, [])


def reload_with(box, change):
    file = box.folder / "config.yaml"
    config = yaml.safe_load(file.read_text())
    file.write_text(yaml.safe_dump(config | {"services": change(config["services"])}))
    box.client.reload()
    return box.client.status()["gateway"]


def test_a_renamed_service_leaves_no_server_behind(box):
    url = serve(box, StandIn.engine(box, "a", 70), entries={"a": {"memory": "70GiB"}})
    call(url + CHAT, {"model": "a"})
    old_pid = box.service("a")["pid"]
    url = reload_with(box, lambda services: {"new": services["a"]})
    until(lambda: not is_running(old_pid))
    until(lambda: call(url + CHAT, {"model": "new"}).status == 200)


def test_a_running_service_keeps_its_old_port_until_it_is_restarted(box):
    url = serve(box, a := StandIn.engine(box, "a"))
    call(url + CHAT, {"model": "a"})
    url = reload_with(box, lambda services: {"a": services["a"] | {"command": a.command}})
    assert (call(url + CHAT, {"model": "a"}).status, a.journal().count("start")) == (200, 1)
    assert box.cli("service", "restart", "a").returncode == 0
    assert (call(url + CHAT, {"model": "a"}).status, box.service("a")["url"]) == (200, a.url)


def test_streamed_speech_gets_no_filler(box):
    url = serve(box, StandIn.engine(box, "a", START_S=6))
    assert call(f"{url}/v1/audio/speech", {"model": "a", "stream": True}).body.startswith(b"data:")
