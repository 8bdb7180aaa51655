import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def chromium():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "these tests need Chromium on the PATH; scripts/test-browser installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def browser(chromium):
    """A browser with nothing stored, whose pages must run without an error."""
    errors = []
    with chromium.new_context() as context:
        context.on("weberror", lambda event: errors.append(event.error))
        yield context
    assert errors == []


@pytest.fixture
def open_page(box, browser):
    """Follow the link from `hostd open`. The page must keep to its content policy, and ask no other host."""
    offences = []

    def open_page(*options):
        link = box.cli("open", "--no-browser", *options).stdout.strip()
        page = browser.new_page()
        own = link.partition("#")[0]
        page.on("console", lambda said: "Content Security Policy" in said.text and offences.append(said.text))
        page.on("request", lambda request: request.url.startswith(own) or offences.append(request.url))
        page.goto(link)
        expect(page.get_by_text("live", exact=True)).to_be_visible()
        return page

    yield open_page
    assert offences == []
