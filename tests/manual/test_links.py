"""Every relative link in the docs leads to a file, and to a heading in it."""

import re
from functools import cache
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

from tests.manual.page import ROOT, tokens_of

DOCS = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def links_in(page):
    inline = (child for token in tokens_of(page) for child in token.children or ())
    return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]


@cache
def anchors_in(page):
    """As GitHub makes them."""
    headings = (text.content for token, text in pairwise(tokens_of(page)) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    url = urlsplit(link)
    target = page.parent / url.path if url.path else page
    return bool(url.scheme) or (target.exists() and (not url.fragment or url.fragment in anchors_in(target)))


@pytest.mark.parametrize("page", DOCS, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert [link for link in set(links_in(page)) if not resolves(link, page)] == []
