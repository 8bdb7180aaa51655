"""Keeping stream keys and passwords out of logs and records."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from hostd.video.arguments import parse_arguments

_HIDDEN = "***"
# Names are bounded, or one long word would take minutes to search.
_URL = re.compile(
    r"(?P<scheme>\b(?!file:)[a-z][a-z0-9+]{0,40}://)(?:(?P<user>[^/|\s]*)@)?(?P<host>[^/?|\s]*)(?P<rest>[^|\n]*)"
)
_SECRET_NAMES = r"rtmp_(?:playpath|app|conn|tcurl)|streamid|pass(?:phrase|word)|headers|cookies|auth|_key\b"
_SECRET_OPTION = re.compile(_SECRET_NAMES)
_SECRET_IN_TEE = re.compile(rf"(?P<name>[\[:]\w{{0,40}}(?:{_SECRET_NAMES})\w{{0,40}}=)(?P<value>(?:\\.|[^:\]])+)")
_STREAM_NUMBERING = re.compile(r"\d+:\d+")  # ffmpeg's own -streamid, which is not SRT's
_SHORTEST_PART = 5  # hiding every "live" or "1" would make a log unreadable


class Redactor:
    """A key may be anywhere in a URL, so all of it but the scheme and host is hidden."""

    def __init__(self, words: Sequence[str]) -> None:
        values = {
            option.value
            for option in parse_arguments(words).options
            if option.value and _SECRET_OPTION.search(option.name) and not _STREAM_NUMBERING.fullmatch(option.value)
        }
        urls = [url for word in words for url in _URL.finditer(word)]
        # ffmpeg and servers also quote a key by itself, so each part is hidden wherever it turns up.
        in_tee = [found["value"] for word in words for found in _SECRET_IN_TEE.finditer(word)]
        private = [*values, *in_tee, *(f"{url['user'] or ''}/{url['rest']}" for url in urls)]
        parts = {part for text in private for form in (text, unquote(text)) for part in re.split(r"[/?&=:,\s]", form)}
        longest_first = sorted((part for part in parts if len(part) >= _SHORTEST_PART), key=len, reverse=True)
        self._parts = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._urls = {url[0]: _public_part(url) for url in urls}
        self.public_words = [_HIDDEN if word in values else _public_word(word) for word in words]

    def text(self, printed: str) -> str:
        for url, public in self._urls.items():
            printed = printed.replace(url, public)
        return self._parts.sub(_HIDDEN, printed)


def _public_word(word: str) -> str:
    return _URL.sub(_public_part, _SECRET_IN_TEE.sub(rf"\g<name>{_HIDDEN}", word))


def _public_part(url: re.Match[str]) -> str:
    return f"{url['scheme']}{url['host']}/{_HIDDEN}" if url["user"] or url["rest"].strip("/") else url[0]
