import asyncio
import json
import re
import time
from contextlib import ExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from hostd import Client, ForbiddenError, UnauthorizedError
from hostd._paths import StateDir
from hostd.api.problems import as_problems
from hostd.api.sign_in import SignInRoutes
from hostd.api.token_table import TokenTable
from hostd.store.database import Store
from tests.support.box import until

pytestmark = pytest.mark.long


def remote(box, token):
    return Client(box.client.status()["listen"], token)


def sign_in(box, code, token=None):
    return box.request("POST", "/v1/sign-in", {"code": code}, over_tcp=True, token=token)


def names(box):
    return [each["name"] for each in box.client.tokens()["tokens"]]


def test_named_tokens_are_made_listed_and_revoked_and_outlast_the_daemon(box):
    box.state.mkdir()
    (box.state / "token").write_text("from-an-earlier-hostd\n")
    box.start()
    phone = box.cli("token", "create", "Sam's phone").stdout.strip()
    scraper = box.cli("token", "create", "prometheus", "--read-only").stdout.strip()
    for arguments, cause in [
        (("create", "first"), "already a token named 'first'"),
        (("create", "a/b"), "name: should be 1 to 64 letters"),
        (("revoke", "phone"), "no token named 'phone'"),
    ]:
        assert cause in box.cli("token", *arguments).stderr
    box.kill_daemon()
    box.restart()

    listing = box.cli("token", "list").stdout
    assert re.search(r"first +full\nSam's phone +full +20.*\nprometheus +read-only", listing)
    kept = b"".join(file.read_bytes() for file in box.state.glob("hostd.db*"))
    assert [secret for secret in (phone, scraper) if secret in listing or secret.encode() in kept] == []
    for token in ("from-an-earlier-hostd", phone):
        remote(box, token).acquire("x", memory="1MiB")
    with pytest.raises(ForbiddenError, match="'prometheus' is read-only"):
        remote(box, scraper).acquire("x", memory="1MiB")

    assert [box.cli("token", "revoke", name).returncode for name in ("Sam's phone", "first")] == [0, 0]
    box.kill_daemon()
    box.restart()
    for token in ("from-an-earlier-hostd", phone):
        with pytest.raises(UnauthorizedError):
            remote(box, token).status()
    assert len(remote(box, box.cli("token").stdout.strip()).status()["leases"]) == 2
    assert [each["name"] for each in json.loads(box.cli("token", "list", "--json").stdout)["tokens"]] == names(box)


def test_revoking_a_token_ends_its_streams_and_no_others(box):
    box.start().submit(["sleep", "600"])
    doomed, spared = (remote(box, box.client.create_token(name)["token"])._transport for name in ("doomed", "spared"))
    with ExitStack() as opened:
        events = opened.enter_context(doomed.open("GET", "/v1/events"))
        log = opened.enter_context(doomed.open("GET", "/v1/jobs/1/log", {"follow": True}))
        others = opened.enter_context(spared.open("GET", "/v1/events"))
        box.client.revoke_token("doomed")
        box.client.acquire("later", memory="1MiB")
        assert any(b'"later"' in line for line in others)
        assert [line for stream in (events, log) for line in stream if b'"later"' in line] == []


def test_open_gives_a_link_whose_code_works_once_and_is_not_a_token(box):
    opened = box.folder / "opened"
    box.env["BROWSER"] = str(box.install("browser", f'#!/bin/sh\necho "$1" > {opened}\n'))
    link = box.start().cli("open").stdout.strip()
    assert until(opened.read_text).strip() == link
    address, code = re.fullmatch(r"http://(.*)/#code=(.*)", link).groups()
    assert address == box.client.status()["listen"]
    assert box.request("GET", "/v1/status", over_tcp=True, token=code).status == 401
    assert [sign_in(box, wrong).status for wrong in ("AAAA-AAAA-AAAA", "\ud800", "A" * 2000)] == [401, 401, 413]

    token = sign_in(box, f" {code.lower().replace('-', ' ')}\n").body["token"]
    remote(box, token).acquire("x", memory="1MiB")
    assert (sign_in(box, code).status, names(box)) == (401, ["first", "browser-1"])

    code = box.cli("open", "--read-only", "--no-browser").stdout.strip().rpartition("=")[2]
    again = sign_in(box, code, token).body
    assert (again["read_only"], names(box), opened.read_text().strip()) == (True, ["first", "browser-1"], link)
    for each in (again["token"], box.cli("token").stdout.strip()):
        assert box.request("DELETE", "/v1/sign-in", over_tcp=True, token=each).status == 204
    assert names(box) == ["first"]
    assert remote(box, each).status()


@pytest.mark.parametrize(("later_s", "status"), [(290, 201), (301, 401)])
def test_a_code_lasts_five_minutes(tmp_path, monkeypatch, later_s, status):
    async def use_a_code():
        routes = SignInRoutes(TokenTable(StateDir(tmp_path), Store(tmp_path / "db")))
        application = web.Application()
        application.add_routes([web.post("/invite", routes.invite), web.post("/enter", as_problems(routes.enter))])
        async with TestClient(TestServer(application)) as client:
            code = (await (await client.post("/invite")).json())["code"]
            then = time.time() + later_s
            monkeypatch.setattr(time, "time", lambda: then)
            return (await client.post("/enter", json={"code": code})).status

    assert asyncio.run(use_a_code()) == status


def test_open_says_what_to_do_when_tcp_is_off(box):
    assert "set 'listen: 127.0.0.1:7411'" in box.start(listen="off").cli("open").stderr
