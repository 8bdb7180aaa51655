"""What `hostd tune` measures beside a load: a competing reader's delay, and a server's first token."""

import http.client
import json
import mmap
import os
import random
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hostd.errors import HostdError

_READ_GAP_S = 0.02
_ANSWER_TIMEOUT_S = 600.0  # a server that loads on demand does so inside the request
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def competing_reader(files: Sequence[str]) -> Iterator[list[float]]:
    """Read a page now and then, past the cache, and yield the list of delays. It stays empty without direct I/O."""
    delays_s: list[float] = []
    stopping = threading.Event()

    def read() -> None:
        page = mmap.mmap(-1, mmap.PAGESIZE)  # aligned, as direct I/O needs
        with suppress(OSError), open(files[-1], "rb", 0, opener=_open_direct) as file:
            pages = max(1, Path(files[-1]).stat().st_size // mmap.PAGESIZE)
            while not stopping.wait(_READ_GAP_S):
                asked_at = time.perf_counter()
                os.preadv(file.fileno(), [page], random.randrange(pages) * mmap.PAGESIZE)
                delays_s.append(time.perf_counter() - asked_at)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        yield delays_s
    finally:
        stopping.set()
        reader.join()


def _open_direct(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_DIRECT)


def is_listening(url: str) -> bool:
    try:
        _ask(url, "models")
    except urllib.error.HTTPError:
        return True
    except (OSError, ValueError, http.client.HTTPException):
        return False
    return True


def gives_a_token(url: str, model: str) -> bool:
    """Ask an OpenAI-style server for one token. False means that it is not ready yet."""
    try:
        served = [each["id"] for each in _ask(url, "models")["data"]]
        chosen = next((name for name in served if name in (model, f"{model}:latest")), served[0])
        _ask(url, "completions", {"model": chosen, "prompt": "Hello", "max_tokens": 1})
    except urllib.error.HTTPError as error:
        if error.code != http.HTTPStatus.SERVICE_UNAVAILABLE:
            fix = "give an OpenAI-style server's address, and put any key in OPENAI_API_KEY"
            raise HostdError(f"{error.url} answered {error.code} {error.reason}; {fix}") from None
        return False
    except (ValueError, LookupError, TypeError):
        raise HostdError(f"{url} lists no model at /v1/models; give an OpenAI-style server's address") from None
    except (OSError, http.client.HTTPException):
        return False
    return True


def _ask(url: str, route: str, body: dict[str, Any] | None = None) -> Any:
    key = os.environ.get("OPENAI_API_KEY")
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    address = f"{url.rstrip('/').removesuffix('/v1')}/v1/{route}"
    request = urllib.request.Request(address, json.dumps(body).encode() if body else None, headers)
    with _OPENER.open(request, timeout=_ANSWER_TIMEOUT_S) as response:
        return json.load(response)
