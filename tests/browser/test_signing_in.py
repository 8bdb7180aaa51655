import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.browser.test_page import card
from tests.support.box import free_port, until


def address(box):
    return f"http://{box.client.status()['listen']}/"


def token_names(box):
    return [each["name"] for each in box.client.tokens()["tokens"]]


def type_in(page, text):
    page.get_by_label("Code or token").fill(text)
    page.keyboard.press("Enter")


def test_a_link_signs_in_with_no_token_in_any_url_or_cookie(box, browser, open_page):
    urls = []
    browser.on("request", lambda request: urls.append(request.url))
    box.start()
    page = open_page()
    page.reload()
    expect(page.get_by_text("signed in as browser-1")).to_be_visible()
    token = page.evaluate("localStorage['hostd token']")
    assert box.request("GET", "/v1/status", over_tcp=True, token=token).status == 200
    assert (page.url, browser.cookies(), [url for url in urls if token in url]) == (address(box), [], [])

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Code or token")).to_be_visible()
    until(lambda: token_names(box) == ["first"])


def test_a_code_or_a_token_can_be_typed_and_revoking_it_empties_the_page(box, browser):
    box.start().submit(["true"], name="private work")
    page = browser.new_page()
    page.goto(address(box))
    for wrong, cause in [("AAAA-AAAA-AAAA", "wrong, used or too old"), ("ł" * 40, "neither a code nor a token")]:
        type_in(page, wrong)
        expect(page.get_by_text(cause)).to_be_visible()
    code = box.cli("open", "--no-browser").stdout.strip().rpartition("=")[2]
    for typed, name in [(code.lower(), "browser-1"), (f" {box.client.create_token('phone')['token']} ", "phone")]:
        type_in(page, typed)
        expect(page.get_by_role("link", name="private work")).to_be_visible()
        box.client.revoke_token(name)
        expect(page.get_by_label("Code or token")).to_be_visible()
        assert "private work" not in page.content()


def test_the_page_says_when_the_box_is_away_and_catches_up(box, open_page):
    box.start(listen=f"127.0.0.1:{free_port()}")
    page = open_page()
    box.kill_daemon()
    expect(page.get_by_text("The box is not answering")).to_be_visible()
    box.restart().submit(["true"], name="afterwards")
    expect(card(page, "Finished").get_by_role("link", name="afterwards")).to_be_visible()
    expect(page.get_by_text("The box is not answering")).to_be_hidden()


@pytest.fixture
def other_origin(tmp_path):
    """Another port of the same host, which would be sent any cookie."""
    (tmp_path / "index.html").write_text("<form method=post target=frame></form><iframe name=frame></iframe>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_page_from_another_origin_can_do_nothing_with_the_sign_in(box, browser, open_page, other_origin):
    box.start()
    owners, other, hostd = open_page(), browser.new_page(), address(box)
    other.goto(other_origin)
    assert other.evaluate("[localStorage.length, document.cookie]") == [0, ""]

    fetch = "([url, how]) => fetch(url, {credentials: 'include', ...how}).then((got) => got.status, () => 'refused')"
    for path, options in [
        ("v1/status", {}),
        ("v1/pause", {"method": "POST"}),
        ("v1/pause", {"method": "POST", "mode": "no-cors"}),
        ("v1/sign-in", {"method": "DELETE"}),
    ]:
        assert other.evaluate(fetch, [hostd + path, options]) == "refused"
    with other.expect_response(hostd + "v1/pause") as posted:
        other.evaluate("(url) => Object.assign(document.forms[0], {action: url}).submit()", hostd + "v1/pause")
    assert posted.value.status == 401
    with other.expect_console_message(lambda said: "frame-ancestors" in said.text):
        other.evaluate(
            "(url) => { document.body.append(Object.assign(document.createElement('iframe'), {src: url})) }", hostd
        )

    other.goto(hostd + "#code=AAAA-AAAA-AAAA")  # nor can its link sign the owner out
    for page in (other, owners):
        expect(page.get_by_text("signed in as browser-1")).to_be_visible()
    assert box.client.status()["paused"] is False
