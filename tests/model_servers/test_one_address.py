"""Three real llama-servers and a real Ollama, which do not all fit, behind one address and called by real clients."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import anthropic
import ollama as ollama_client
import openai
import pytest

from hostd.core.units import MIB
from tests.model_servers.conftest import SERVERS
from tests.support.box import until
from tests.support.stand_ins import call, open_url

HELLO = [{"role": "user", "content": "Say hello."}]
ROOM_FOR_TWO_MIB, ROOM_FOR_ONE_MIB = 3700, 2300  # each model takes about 1,400 MiB


def llama_entry(*options):
    command = [str(SERVERS / "llama/bin/llama-server"), "--offline", "-t", "1", "-c", "49152", "-np", "6", *options]
    return {"command": command, "on_demand": True}


def model_entry(name, *options):
    return llama_entry("-m", str(SERVERS / "smol.gguf"), "--alias", name, *options)


def serve(box, room_mib, **services):
    box.start(grantable_mib=room_mib, gateway="127.0.0.1:0", services=services)
    return box.client.status()["gateway"]


def ready(box):
    return [each["name"] for each in box.client.status()["services"] if each["state"] == "ready"]


@pytest.fixture
def clients_for():
    with ExitStack() as opened:
        yield lambda url: (
            opened.enter_context(openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)),
            opened.enter_context(anthropic.Anthropic(base_url=url, api_key="none", max_retries=0)),
            opened.enter_context(ollama_client.Client(url)),
        )


@pytest.mark.timeout(400)
def test_each_client_gets_the_right_model(box, ollama, clients_for):
    url = serve(
        box,
        ROOM_FOR_TWO_MIB,
        chat=model_entry("chat-model") | {"aliases": ["gpt-4o"]},
        coder=model_entry("coder-model"),
        embed=model_entry("embed-model", "--embeddings", "--pooling", "mean"),
        ollama={"command": ollama["command"], "env": ollama["env"], "on_demand": True},
    )
    gpt, claude, llama = clients_for(url)
    names = {"chat", "gpt-4o", "coder", "embed", "chat-model", "coder-model", "embed-model", "smol:latest"}
    assert names <= {each.id for each in gpt.models.list()} == {each.id for each in claude.models.list()}
    assert ([each.model for each in llama.list().models], ready(box)) == (["smol:latest"], [])

    for asked, served in [("gpt-4o", "chat-model"), ("coder", "coder-model"), ("smol", "smol")]:
        terms = {"model": asked, "messages": HELLO, "max_tokens": 4}
        reply = gpt.chat.completions.create(**terms)
        assert (reply.model, bool(reply.choices[0].message.content)) == (served, True)
        pieces = list(gpt.chat.completions.create(**terms, stream=True))
        assert ({each.model for each in pieces}, any(each.choices[0].delta.content for each in pieces)) == (
            {served},
            True,
        )
        assert gpt.responses.create(model=asked, input="Say hello.", max_output_tokens=16).model == served
        assert claude.messages.create(**terms).model == served
        with claude.messages.stream(**terms) as stream:
            assert (bool("".join(stream.text_stream)), stream.get_final_message().model) == (True, served)

    embedded = gpt.embeddings.create(model="embed", input="hello")
    assert len(embedded.data[0].embedding) == 576
    assert math.hypot(*embedded.data[0].embedding) == pytest.approx(1, abs=0.01)
    assert llama.chat("smol", HELLO, options={"num_predict": 4}).message.content
    assert "".join(each.message.content for each in llama.chat("smol", HELLO, stream=True, options={"num_predict": 4}))
    assert [each.model for each in llama.ps().models] == ["smol:latest"]
    assert len(ready(box)) < 4
    assert {each["cause"] for each in box.client.status()["swaps"]} == {"request"}

    with pytest.raises(openai.NotFoundError, match="the models are chat, gpt-4o"):
        gpt.chat.completions.create(model="nope", messages=HELLO)
    with pytest.raises(anthropic.NotFoundError, match="the models are chat, gpt-4o"):
        claude.messages.create(model="nope", messages=HELLO, max_tokens=4)
    with pytest.raises(ollama_client.ResponseError, match="smol:latest"):
        llama.chat("nope", HELLO)


def test_each_client_sits_out_a_slow_start_and_sees_a_failed_one(box, clients_for):
    def slow(entry, kind):
        wait = 'until [ -e "$0" ]; do sleep 0.1; done; exec "$@"'
        return entry | {"kind": kind, "command": ["sh", "-c", wait, str(box.folder / "go"), *entry["command"]]}

    def when_kept_alive(start_stream):
        stream = start_stream()  # which returns with the reply's headers
        (box.folder / "go").touch()
        return stream

    sized = {"memory": "1500MiB", "on_demand": True}
    url = serve(
        box,
        3 * ROOM_FOR_TWO_MIB,
        chat=slow(model_entry("chat-model", "--port", "{{port}}") | sized, "llamacpp"),
        broken=slow(model_entry("broken", "--port", "{{port}}", "--no-such-flag") | sized, "llamacpp"),
    )
    gpt, claude, _ = clients_for(url)
    terms = {"messages": HELLO, "max_tokens": 4, "stream": True}
    for create, error in [(gpt.chat.completions.create, openai.APIError), (claude.messages.create, anthropic.APIError)]:
        (box.folder / "go").unlink(missing_ok=True)
        assert len(list(when_kept_alive(lambda create=create: create(model="chat", **terms)))) > 2
        (box.folder / "go").unlink()
        box.client.control("broken", "start")
        with pytest.raises(error, match="no-such-flag"):
            list(when_kept_alive(lambda create=create: create(model="broken", **terms)))
        assert box.cli("service", "sleep", "chat").returncode == 0


@pytest.fixture
def router(box):
    (box.folder / "models").mkdir()
    for name in "ab":
        (box.folder / f"models/{name}.gguf").symlink_to(SERVERS / "smol.gguf")
    return llama_entry("--models-dir", str(box.folder / "models"))


def complete(url, model):
    return call(f"{url}/v1/completions", {"model": model, "prompt": "1, 2,", "max_tokens": 1})


def test_a_routers_load_waits_for_room_and_makes_another_service_give_way(box, router):
    url = serve(box, ROOM_FOR_ONE_MIB, chat=model_entry("chat"), router=router | {"on_demand": False, "max_wait": "1s"})
    assert [each["id"] for each in call(f"{url}/v1/models").body["data"]] == ["chat", "a", "b"]
    assert [complete(url, name).body["model"] for name in ("chat", "a")] == ["chat", "a"]
    assert (ready(box), box.service("router")["models"]) == (["router"], ["a"])
    refusal = complete(url, "b")
    assert (refusal.status, refusal.body["reason"]["code"]) == (503, "memory_held")
    assert box.service("router")["models"] == ["a"]


@pytest.mark.parametrize(("room_mib", "options"), [(ROOM_FOR_ONE_MIB, []), (ROOM_FOR_TWO_MIB, ["--models-max", "1"])])
def test_a_router_changes_its_model_only_after_a_running_stream(box, router, room_mib, options):
    url = serve(box, room_mib, router=router | {"command": router["command"] + options})
    asked = {"model": "a", "prompt": "1, 2, 3,", "max_tokens": 4000, "ignore_eos": True, "stream": True}
    with ThreadPoolExecutor() as pool:
        with open_url(f"{url}/v1/completions", asked) as stream:
            events = (json.loads(line[6:]) for line in stream if line.startswith(b"data: "))
            next(events)
            other = pool.submit(complete, url, "b")
            assert until(lambda: box.service("router")["reason"])["code"] in ("waits_for_turn", "waits_for_place")
            past_its_turn = time.time() + 12  # the shortest turn is 10 s
            assert any(each["created"] > past_its_turn for each in events)
            assert not other.done()
        assert other.result().body["model"] == "b"
    [swap] = box.client.status()["swaps"]
    assert (swap["model"], swap["freed_bytes"] > 500 * MIB, box.service("router")["models"]) == ("a", True, ["b"])
