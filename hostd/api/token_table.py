"""The tokens in force: the first, whose secret is in a file for the owner to read, and the named ones."""

import asyncio
import hashlib
import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hostd._paths import StateDir
from hostd.errors import ConflictError, HostdError, NotFoundError
from hostd.runner.folder import write_whole
from hostd.store.database import Store

_log = logging.getLogger(__name__)

FIRST = "first"


@dataclass(frozen=True)
class Token:
    name: str
    digest: str  # of the secret, which is not kept
    is_read_only: bool = False
    is_sign_in: bool = False  # made for one browser, which may end it
    created_at: float | None = None


class TokenTable:
    def __init__(self, state: StateDir, store: Store) -> None:
        self._file = state.token
        self._store = store
        self._users: dict[asyncio.Task[Any] | None, Token] = {}
        secret = _secret_in(self._file)
        self._first = Token(FIRST, _digest(secret)) if secret else self._new_first()
        self._named = store.note("tokens", list[Token]) or []

    @property
    def tokens(self) -> dict[str, Token]:
        return {token.name: token for token in (self._first, *self._named)}

    def look_up(self, secret: str) -> Token | None:
        digest = _digest(secret)  # how long a comparison of digests takes tells nothing of a secret
        return next((token for token in self.tokens.values() if token.digest == digest), None)

    def create(self, name: str, *, is_read_only: bool, is_sign_in: bool = False) -> tuple[Token, str]:
        """Return the new token and its secret."""
        if name in self.tokens:
            raise ConflictError(f"there is already a token named {name!r}; revoke it, or choose another name")
        secret = _new_secret()
        token = Token(name, _digest(secret), is_read_only, is_sign_in, time.time())
        self._keep([*self._named, token])
        return token, secret

    def revoke(self, name: str) -> None:
        """End a token and all that it has open. The first token is replaced, so that there always is one."""
        revoked = self.tokens.get(name)
        if revoked is None:
            raise NotFoundError(f"there is no token named {name!r}; 'hostd token list' shows them")
        if name == FIRST:
            self._first = self._new_first()
        else:
            self._keep([token for token in self._named if token != revoked])
        for task, token in self._users.items():
            if task and token == revoked and task is not asyncio.current_task():
                task.cancel()

    @contextmanager
    def in_use(self, token: Token) -> Iterator[None]:
        task = asyncio.current_task()
        self._users[task] = token
        try:
            yield
        finally:
            del self._users[task]

    def _keep(self, named: list[Token]) -> None:
        with self._store.transaction(survives_power_cut=True):
            self._store.save_note("tokens", named)
        self._named = named

    def _new_first(self) -> Token:
        secret = _new_secret()
        try:
            write_whole(self._file, secret + "\n", survives_power_cut=True)
        except OSError as error:
            raise HostdError(f"cannot write {self._file}: {error.strerror}; check that the disk has room") from None
        return Token(FIRST, _digest(secret))


def _secret_in(file: Path) -> str | None:
    try:
        return file.read_text(encoding="utf-8-sig").strip()
    except FileNotFoundError:
        return None
    except (OSError, UnicodeError) as error:
        _log.warning("%s cannot be read (%s), so a new token replaces it; 'hostd token' prints that", file, error)
        return None


def _new_secret() -> str:
    return secrets.token_hex(32)  # unlike base64, it never starts with a dash, and a double click selects it whole


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
