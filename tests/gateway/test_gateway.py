import asyncio
import base64
import http.client
import socket

import aiohttp
import pytest

from tests.support.box import until
from tests.support.stand_ins import StandIn, call, open_url


@pytest.fixture
def chat(box):
    chat = StandIn.vllm(box)
    chat.start_by_hand()
    return chat


def start(box, chat, **settings):
    box.start(services={"chat": chat.watched | {"gateway": "127.0.0.1:0"} | settings})
    return box.service_in("chat", "ready")["gateway"]


def test_requests_replies_streams_and_sockets_pass_through_unchanged(box, chat):
    gateway = start(box, chat)
    path = "/v1/echo/a%2Fb%20c?x=%3D&x=2"
    echo = call(gateway + path, b"x" * 3_000_000, headers={"Authorization": "Bearer its-own", "X-Mine": "1"})
    assert (echo.status, echo.body["path"], echo.body["size"]) == (418, path, 3_000_000)
    assert {"Authorization": "Bearer its-own", "X-Mine": "1"}.items() <= echo.body["headers"].items()
    assert echo.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    assert "Cookie" not in call(gateway + "/v1/echo").body["headers"]

    chat.set("hold stream")
    with open_url(gateway + "/v1/completions", {"stream": True}) as stream:
        assert stream.readline() == b"data: first\n"  # while the server has yet to send the rest
        chat.unset("hold stream")
        assert stream.read() == b"\ndata: [DONE]\n\n"

    async def talk():
        async with aiohttp.ClientSession() as session:
            ws = await session.ws_connect(gateway + "/v1/realtime", protocols=["realtime"], max_msg_size=0)
            await ws.send_str("é")
            await ws.send_bytes(b"\0" * 5_000_000)
            await ws.send_str("bye")
            return ws.protocol, [each.data async for each in ws], ws.close_code

    assert asyncio.run(talk()) == ("realtime", ["é", b"\0" * 5_000_000], 4001)
    assert not any(each["code"] == "gateway_bypassed" for each in box.client.status()["warnings"])


def test_a_hang_up_reaches_the_server_and_a_broken_stream_does_not_look_whole(box, chat):
    gateway = start(box, chat)
    chat.set("hold stream")
    with open_url(gateway + "/v1/completions", {"stream": True}) as stream:
        stream.readline()
        box.service_in("chat", "ready", requests_running=1)
    box.service_in("chat", "ready", requests_running=0)

    chat.set("dies midway")
    with open_url(gateway + "/v1/completions", {"stream": True}) as stream:
        chat.unset("hold stream")
        with pytest.raises(http.client.IncompleteRead):
            stream.read()
    refused = call(gateway + "/v1/completions", {})
    assert (refused.status, "does not answer" in refused.body["error"]["message"]) == (502, True)


def test_on_loopback_it_refuses_development_routes_other_hosts_and_other_origins(box, chat):
    gateway = start(box, chat)
    for path in ("/sleep", "/%73leep", "//sleep", "/v1/../sleep", "/v1/%2e%2e/sleep", "/collective_rpc", "/new_one"):
        assert call(gateway + path, {}).status == 403, path
    for headers in (
        {"Host": "example.com"},
        {"Host": "127.0.0.1.example.com"},
        {"Origin": "http://example.com"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    ):
        assert call(gateway + "/v1/models", headers=headers).status == 403, headers
    assert call(gateway + "/v1/echo", headers={"Origin": gateway}).body["headers"]["Origin"] == chat.url
    assert chat.journal() == ["start", "started"]

    call(chat.url + "/v1/completions", {})
    [warning] = until(lambda: [each for each in box.client.status()["warnings"] if each["code"] == "gateway_bypassed"])
    assert gateway in warning["message"]


@pytest.mark.parametrize("needs_token", [True, False])
def test_beyond_loopback_it_needs_a_token_which_goes_no_further(box, needs_token):
    chat = StandIn.vllm(box, VLLM_API_KEY="its-own")
    chat.start_by_hand()
    box.env["CHAT_KEY"] = "its-own"
    # The system takes 127.1 for loopback and hostd does not, so the test opens no port to the network.
    settings = {"gateway": "127.1:0", "api_key_env": "CHAT_KEY", "gateway_token": needs_token}
    url = start(box, chat, **settings) + "/v1/echo"
    token, reader = box.cli("token").stdout.strip(), box.client.create_token("reader", read_only=True)["token"]

    def ask(authorization, **headers):
        return call(url, headers={"Authorization": authorization, "Host": "box.lan", **headers})

    assert ask("Bearer its-own").status == (401 if needs_token else 418)
    assert ask("").status == 401
    assert ask(f"Bearer {reader}").status == 403
    password = "Basic " + base64.b64encode(f"me:{token}".encode()).decode()
    assert ask(password, Origin="http://example.com").status == 403
    for passed in (ask(f"Bearer {token}"), ask(password)):
        assert passed.body["headers"]["Authorization"] == "Bearer its-own"
        assert token not in str(passed.body)


def test_a_port_that_is_taken_is_named(box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        service = f"{{kind: vllm, url: 'http://127.0.0.1:1', gateway: '127.0.0.1:{taken.getsockname()[1]}'}}"
        (box.folder / "config.yaml").write_text(f"listen: off\nservices: {{chat: {service}}}")
        assert "set 'services.chat.gateway'" in box.cli("serve", "--config", "config.yaml").stderr


def test_a_reload_waits_for_the_requests_in_a_gateway(box, chat):
    gateway = start(box, chat)
    chat.set("hold stream")
    with open_url(gateway + "/v1/completions", {"stream": True}) as stream:
        assert box.request("POST", "/v1/reload").status == 202
        box.service_in("chat", "ready", requests_running=1)
        chat.unset("hold stream")
        assert stream.read().endswith(b"[DONE]\n\n")
    until(lambda: box.daemon_log().count("ready on") == 2)
