"""What a gateway adds to the median time to a stream's first byte, in milliseconds."""

import http.client
import json
import time
from contextlib import closing
from statistics import median
from urllib.parse import urlsplit

from tests.model_servers.conftest import SERVERS
from tests.support.stand_ins import StandIn

REQUESTS = 500


def first_byte_ms(connection, asked):
    path, body = asked[0], json.dumps(asked[1]).encode()
    started = time.perf_counter()
    connection.request("POST", path, body)
    response = connection.getresponse()
    assert response.status == 200, response.read()
    response.read(1)
    waited_s = time.perf_counter() - started
    response.read()
    return waited_s * 1000


def added_ms(direct_url, gateway_url, asked):
    direct, through = (http.client.HTTPConnection(urlsplit(url).netloc) for url in (direct_url, gateway_url))
    with closing(direct), closing(through):
        pairs = [(first_byte_ms(direct, asked), first_byte_ms(through, asked)) for _ in range(REQUESTS)]
    direct_ms, through_ms = map(median, zip(*pairs, strict=True))
    return (
        through_ms - direct_ms,
        f"{REQUESTS} requests each, in turn: {direct_ms:.2f} ms direct, {through_ms:.2f} ms through",
    )


def measure(box):
    """A service's own gateway, before a stand-in."""
    chat = StandIn.vllm(box)
    chat.start_by_hand()
    box.start(services={"chat": chat.watched | {"gateway": "127.0.0.1:0"}})
    figure, account = added_ms(
        chat.url, box.service_in("chat", "ready")["gateway"], ("/v1/completions", {"stream": True})
    )
    return figure, 3, account


def warm(box):
    """The shared gateway, before a real llama-server. It counts tokens, which takes a steady time."""
    command = [str(SERVERS / "llama/bin/llama-server"), "-m", str(SERVERS / "smol.gguf"), "-t", "1"]
    box.start(gateway="127.0.0.1:0", services={"chat": {"command": command, "on_demand": True, "autostart": True}})
    chat = box.service_in("chat", "ready", changing=False)
    asked = "/v1/messages/count_tokens", {"model": "chat", "messages": [{"role": "user", "content": "Say hello."}]}
    figure, account = added_ms(chat["url"], chat["gateway"], asked)
    return figure, 1, account
