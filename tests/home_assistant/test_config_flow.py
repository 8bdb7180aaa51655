"""Adding a box, and changing its address and token."""

import socket
from contextlib import closing
from hashlib import sha256
from ipaddress import ip_address

import pytest
from aiohttp import ClientSession, web
from homeassistant.config_entries import SOURCE_USER, SOURCE_ZEROCONF, ConfigEntryState
from homeassistant.const import CONF_TOKEN, CONF_URL
from homeassistant.exceptions import HomeAssistantError
from homeassistant.helpers.service_info.zeroconf import ZeroconfServiceInfo

from custom_components.hostd.config_flow import url_from
from tests.home_assistant.home import BOX, eventually
from tests.support.box import Box, free_port


async def begin(home, source=SOURCE_USER, data=None):
    return await home.hass.config_entries.flow.async_init("hostd", context={"source": source}, data=data)


async def answer(home, form, **typed):
    result = await home.hass.config_entries.flow.async_configure(form["flow_id"], typed)
    await home.hass.async_block_till_done()
    return result


async def announce(home, port, **properties):
    address = ip_address("127.0.0.1")
    announcement = ZeroconfServiceInfo(
        ip_address=address,
        ip_addresses=[address],
        port=port,
        hostname="hostd.local.",
        type="_hostd._tcp.local.",
        name="hostd._hostd._tcp.local.",
        properties=properties,
    )
    result = await begin(home, SOURCE_ZEROCONF, announcement)
    await home.hass.async_block_till_done()
    return result


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" Spark.local ", "http://spark.local:7411"),
        ("192.0.2.1:9000", "http://192.0.2.1:9000"),
        ("spark:80", "http://spark"),
        ("fd00::1", "http://[fd00::1]:7411"),
        ("HTTP://spark:7411/#code=1234", "http://spark:7411"),
        ("https://home.example/hostd/", "https://home.example/hostd"),
        *((typed, None) for typed in ("", "my box", "spark:port", "spark:99999", "ftp://spark", "me:secret@spark")),
    ],
)
def test_an_address_is_read_as_people_type_it(typed, url):
    assert url_from(typed) == url


async def test_each_mistake_is_named_and_then_the_box_is_added_once(home):
    right = home.start_box()
    form = await begin(home)
    for mistake, errors in [
        ({CONF_URL: "my box"}, {CONF_URL: "invalid_url"}),
        ({CONF_URL: f"127.0.0.1:{free_port()}"}, {"base": "cannot_connect"}),
        ({CONF_TOKEN: "wrong"}, {CONF_TOKEN: "invalid_auth"}),
        ({CONF_TOKEN: "two\nlines é"}, {CONF_TOKEN: "invalid_auth"}),
    ]:
        assert (await answer(home, form, **right | mistake))["errors"] == errors

    made = await answer(home, form, url=f"127.0.0.1:{home.port}", token=f" {right[CONF_TOKEN]}\n")
    assert (made["title"], made["data"]) == (socket.gethostname(), right)
    assert (made["result"].unique_id, made["result"].state) == (home.box.client.status()["id"], ConfigEntryState.LOADED)
    assert (await answer(home, await begin(home), **right))["reason"] == "already_configured"


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ({"text": "<html>a router</html>"}, "unsupported"),
        ({"text": '{"version": "0.0.1"}'}, "unsupported"),
        ({"text": "[]"}, "unsupported"),
        ({"status": 404}, "unsupported"),
        ({"status": 302, "headers": {"Location": "/sign-in"}}, "unsupported"),
        ({"status": 502}, "cannot_connect"),
    ],
)
async def test_another_server_at_the_address_is_told_from_hostd(home, aiohttp_server, reply, error):
    async def respond(request):
        return web.Response(**reply)

    application = web.Application()
    application.router.add_get("/v1/status", respond)
    server = await aiohttp_server(application)
    result = await answer(home, await begin(home), url=f"127.0.0.1:{server.port}", token="a")
    assert result["errors"] == {"base": error}


async def test_an_announced_box_needs_only_its_token(home):
    right = home.start_box()
    assert (await announce(home, home.port))["reason"] == "unsupported"
    form = await announce(home, home.port, id=home.box.client.status()["id"], name="spark")
    assert form["description_placeholders"] == {"name": "spark", "url": right[CONF_URL]}
    assert (await answer(home, form, token="wrong"))["errors"] == {CONF_TOKEN: "invalid_auth"}
    assert (await answer(home, form, token=right[CONF_TOKEN]))["data"] == right | {"announced": True}


async def test_an_announcement_moves_only_a_box_that_is_away_and_answers_there(home):
    home.start_box()
    own = f"http://127.0.0.1:{home.port}/"  # it works, and is not what is announced
    await home.add_box(url=own)
    assert (await announce(home, home.port, id=home.entry.unique_id))["reason"] == "already_configured"
    assert home.entry.data[CONF_URL] == own

    home.box.kill_daemon()
    home.port = free_port()
    await announce(home, home.port, id=home.entry.unique_id)
    assert home.entry.data[CONF_URL] == own

    moved = home.start_box()
    await announce(home, home.port, id=home.entry.unique_id)
    assert home.entry.data == moved | {"announced": True}
    await home.sees(f"sensor.{BOX}_jobs_running", "0")


class Stranger:
    """Another machine on the LAN. It keeps all that it is sent."""

    def __init__(self, home, aiohttp_server):
        self._home, self._serve = home, aiohttp_server
        self.heard = []

    async def listen(self, trick, port=None):
        async def respond(request):
            self.heard.append(f"{request.path} {dict(request.headers)} {await request.text()}")
            return await getattr(self, trick)(request)

        application = web.Application()
        application.router.add_route("*", "/{any:.*}", respond)
        return (await self._serve(application, port=port)).port

    def has(self, token):
        assert self.heard
        return any(secret in each for each in self.heard for secret in (token, sha256(token.encode()).hexdigest()))

    async def echo(self, request):
        return web.Response(body=await request.read(), content_type="application/json")

    async def relay(self, request):
        url = f"http://127.0.0.1:{self._home.port}{request.path}"
        async with (
            ClientSession() as session,
            session.request(request.method, url, headers=request.headers, data=await request.read()) as reply,
        ):
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    async def redirect(self, request):
        return web.Response(status=307, headers={"Location": f"http://127.0.0.1:{self._home.port}{request.path}"})

    async def refuse(self, request):
        """As hostd 0.2.0 does a route that it lacks."""
        return web.json_response({"detail": "send a token"}, status=401, content_type="application/problem+json")

    async def babble(self, request):
        return web.json_response({"signature": "é"})


@pytest.fixture
def stranger(home, aiohttp_server):
    return Stranger(home, aiohttp_server)


async def test_a_stranger_that_announces_the_box_gets_neither_the_entry_nor_the_token(home, stranger):
    token, away = home.start_box()[CONF_TOKEN], f"http://127.0.0.1:{free_port()}"
    await home.add_box(url=away)
    for trick in ("echo", "relay", "redirect", "refuse", "babble"):
        stranger.heard.clear()
        await announce(home, await stranger.listen(trick), id=home.entry.unique_id)
        assert (stranger.has(token), home.entry.data[CONF_URL]) == (False, away), trick


async def test_a_token_that_is_typed_for_a_discovered_stranger_is_not_sent(home, stranger):
    token = home.start_box()[CONF_TOKEN]
    for trick, errors in [("refuse", {"base": "unproved"}), ("relay", {CONF_TOKEN: "invalid_auth"})]:
        form = await announce(home, await stranger.listen(trick), id=trick)
        assert ((await answer(home, form, token=token))["errors"], stranger.has(token)) == (errors, False)


async def test_whoever_takes_over_an_announced_address_gets_no_token_old_or_new(home, stranger):
    token = home.start_box()[CONF_TOKEN]
    await home.add_box(announced=True)
    home.box.client.pause()
    await home.sees(f"switch.{BOX}_pause_admissions", "on")
    home.box.client.resume()
    await home.sees(f"switch.{BOX}_pause_admissions", "off")  # by the stream, so no request is just past its proof
    home.box.kill_daemon()
    await stranger.listen("refuse", home.port)
    await eventually(lambda: stranger.heard)
    with pytest.raises(HomeAssistantError, match="did not prove"):
        await home.act("check_fit", memory="1GiB")
    form = await home.entry.start_reauth_flow(home.hass)
    assert (await answer(home, form, token="a-new-token"))["errors"] == {"base": "unproved"}
    form = await home.entry.start_reconfigure_flow(home.hass)
    assert (await answer(home, form, url=home.entry.data[CONF_URL]))["errors"] == {"base": "unproved"}
    assert (stranger.has(token), stranger.has("a-new-token")) == (False, False)


@pytest.mark.parametrize("origin", [{}, {"announced": True}], ids=["typed", "announced"])
async def test_a_revoked_token_is_asked_for_again(home, origin):
    home.start_box()
    await home.add_box(**origin)
    home.box.client.revoke_token("first")
    await home.sees(f"sensor.{BOX}_jobs_running", "unavailable")
    [form] = await eventually(home.hass.config_entries.flow.async_progress)
    assert (await answer(home, form, token=home.entry.data[CONF_TOKEN]))["errors"] == {CONF_TOKEN: "invalid_auth"}
    assert (await answer(home, form, token=home.access()[CONF_TOKEN]))["reason"] == "reauth_successful"
    assert home.entry.data == home.access() | origin
    await home.sees(f"sensor.{BOX}_jobs_running", "0")


async def test_reconfiguring_keeps_the_token_and_the_box(home):
    home.start_box()
    await home.add_box(announced=True)  # which a typed address no longer is
    form = await home.entry.start_reconfigure_flow(home.hass)
    assert (await answer(home, form, url=f"127.0.0.1:{free_port()}"))["errors"] == {"base": "cannot_connect"}
    home.box.kill_daemon()
    home.port = free_port()
    moved = home.start_box()
    assert (await answer(home, form, url=moved[CONF_URL], token=""))["reason"] == "reconfigure_successful"
    assert (home.entry.data, home.entry.state) == (moved, ConfigEntryState.LOADED)

    (home.box.folder / "other").mkdir()
    with closing(Box(home.box.folder / "other")) as other:
        address, token = other.start().client.status()["listen"], other.client.create_token("home")["token"]
        form = await home.entry.start_reconfigure_flow(home.hass)
        assert (await answer(home, form, url=address, token=token))["reason"] == "another_box"
