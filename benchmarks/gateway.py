"""What a gateway adds to the median time to a stream's first byte, in milliseconds. The server is a stand-in."""

import http.client
import time
from contextlib import closing
from statistics import median
from urllib.parse import urlsplit

from tests.support.stand_ins import StandIn

REQUESTS = 500


def first_byte_ms(connection):
    started = time.perf_counter()
    connection.request("POST", "/v1/completions", b'{"stream": true}')
    response = connection.getresponse()
    response.read(1)
    waited_s = time.perf_counter() - started
    response.read()
    return waited_s * 1000


def measure(box):
    chat = StandIn.vllm(box)
    chat.start_by_hand()
    box.start(services={"chat": chat.watched | {"gateway": "127.0.0.1:0"}})
    urls = (chat.url, box.service_in("chat", "ready")["gateway"])
    direct, through = (http.client.HTTPConnection(urlsplit(url).netloc) for url in urls)
    with closing(direct), closing(through):
        pairs = [(first_byte_ms(direct), first_byte_ms(through)) for _ in range(REQUESTS)]
    direct_ms, through_ms = map(median, zip(*pairs, strict=True))
    return (
        through_ms - direct_ms,
        3,
        f"{REQUESTS} requests each, in turn: {direct_ms:.2f} ms direct, {through_ms:.2f} ms through",
    )
