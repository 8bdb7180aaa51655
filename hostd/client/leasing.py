"""`hostd.lease`: memory for the length of a `with` or `async with` block."""

import asyncio
import os
import secrets
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self

from hostd import replies
from hostd._paths import StateDir
from hostd.client import Client
from hostd.client.transport import Transport, error_from, unreachable
from hostd.core.units import parse_duration
from hostd.errors import DaemonUnreachableError, HostdError, NotFoundError

_FOREVER_S = 10 * 365 * 86400
_RECONNECT_S = 0.5

# The lease blocks around this thread or task. Only those nest: two threads' leases are two pieces of work.
_enclosing: ContextVar[tuple[str, ...]] = ContextVar("hostd_leases", default=())


class Lease:
    """Made by `hostd.lease`. It is held by this process, so it also ends if the process dies."""

    def __init__(self, request: Mapping[str, Any], state: StateDir) -> None:
        self._request = request
        self._state = state
        self._client = Client(state_dir=state.path)
        self._granted: replies.Lease | None = None
        self._was_waiting = False
        self._asked_at = 0.0

    @property
    def id(self) -> str:
        return self._held["id"]

    @property
    def memory_bytes(self) -> int:
        return self._held["memory_bytes"]

    @property
    def card(self) -> int | None:
        """The NVML index of the discrete card to use, if the claim was placed on one."""
        return self._held["card"]

    def resize(self, memory: int | str) -> None:
        """Change the claim. More is granted now, or refused with `NotAdmittedError` and the lease left as it was."""
        self._granted = self._client.renew(self.id, memory=memory)

    async def resize_async(self, memory: int | str) -> None:
        await asyncio.to_thread(self.resize, memory)

    def __enter__(self) -> Self:
        with self._asking() as body:
            while True:
                try:
                    return self._hold(Transport(self._state).call("POST", "/v1/leases", body, may_block=True))
                except DaemonUnreachableError as error:
                    self._give_up_unless_restarting(error, body)
                    time.sleep(_RECONNECT_S)

    def __exit__(self, *exception: object) -> None:
        self._release(self._let_go())

    async def __aenter__(self) -> Self:
        with self._asking() as body:
            while True:
                try:
                    return self._hold(await self._acquire_async(body))
                except DaemonUnreachableError as error:
                    self._give_up_unless_restarting(error, body)
                    await asyncio.sleep(_RECONNECT_S)

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self._release, self._let_go()))

    @property
    def _held(self) -> replies.Lease:
        if self._granted is None:
            raise HostdError("this lease is not held; use it in a 'with' or 'async with' block")
        return self._granted

    @contextmanager
    def _asking(self) -> Iterator[dict[str, Any]]:
        """Choose the id here, so that a lease whose reply is never read can still be released."""
        if self._granted:
            raise HostdError("this lease is already held; call hostd.lease again for a second one")
        lease_id, self._was_waiting, self._asked_at = secrets.token_hex(6), False, time.monotonic()
        try:
            yield {**self._request, "id": lease_id, "attached": True, "within": _enclosing.get()}
        except BaseException as error:
            if self._was_waiting or not isinstance(error, HostdError):
                self._release_soon(lease_id)
            raise

    def _hold(self, granted: replies.Lease) -> Self:
        self._granted = granted
        _enclosing.set((*_enclosing.get(), granted["id"]))
        return self

    def _let_go(self) -> str:
        lease_id, self._granted = self.id, None
        _enclosing.set(tuple(each for each in _enclosing.get() if each != lease_id))
        return lease_id

    def _give_up_unless_restarting(self, error: DaemonUnreachableError, body: dict[str, Any]) -> None:
        """A wait outlasts a restart of the daemon. With no daemon to begin with, fail at once."""
        self._was_waiting |= not isinstance(
            error.__cause__, FileNotFoundError | ConnectionRefusedError | PermissionError
        )
        if not self._was_waiting:
            raise error
        wait = self._request["wait"]
        body["wait"] = (parse_duration(wait) if isinstance(wait, str) else wait) - (time.monotonic() - self._asked_at)
        if body["wait"] <= 0:
            raise error

    async def _acquire_async(self, body: dict[str, Any]) -> replies.Lease:
        import aiohttp  # slow to import, and most callers are not async

        connector = aiohttp.UnixConnector(str(self._state.socket))
        try:
            async with (
                aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session,
                session.post("http://hostd/v1/leases", json=body) as response,
            ):
                if not response.ok:
                    raise error_from(response.status, await response.read())
                granted: replies.Lease = await response.json()
                return granted
        except aiohttp.ClientError as error:
            cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
            raise unreachable(self._state.socket, cause) from cause

    def _release(self, lease_id: str) -> None:
        try:
            with suppress(NotFoundError):
                self._client.release(lease_id)
        except DaemonUnreachableError:
            self._release_soon(lease_id)  # the next daemon will still know the lease

    def _release_soon(self, lease_id: str) -> None:
        retry = threading.Timer(_RECONNECT_S, self._release, [lease_id])
        retry.daemon = True
        retry.start()


def lease(
    name: str,
    *,
    memory: int | str,
    gpu_memory: int | str | None = None,
    slots: Mapping[str, int] | None = None,
    priority: int | None = None,
    wait: float | str | None = None,
    state_dir: str | os.PathLike[str] | None = None,
) -> Lease:
    """Claim memory for a `with` or `async with` block, which starts once the claim fits.

    Args:
        name: What `hostd status` calls it.
        memory: Host or unified memory, as bytes or text such as "24GiB".
        gpu_memory: Memory on a discrete card. On unified memory it is added to `memory`.
        slots: Counts by slot, such as {"gpu": 1}.
        priority: 1 to 10, higher first; 5 by default.
        wait: The longest wait, as seconds or text such as "10m". None waits for as long as it takes.
        state_dir: The daemon's state folder, if it is not the usual one.

    Raises:
        NotAdmittedError: on entering, if it did not fit within `wait`.
        NeverFitsError: on entering, if it is more than the box can ever grant.
        DaemonUnreachableError: on entering, if no daemon is running.
    """
    claim = {"memory": memory, "gpu_memory": gpu_memory, "slots": slots and dict(slots)}
    terms = {"name": name, "priority": priority, "wait": _FOREVER_S if wait is None else wait}
    return Lease(claim | terms, StateDir.find(state_dir))
