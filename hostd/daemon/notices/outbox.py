"""One receiver's unsent notices. Each receiver has a task of its own, so none waits for another."""

import asyncio
import socket

from hostd.core.clock import Clock
from hostd.daemon.faults import Faults
from hostd.daemon.notices.messages import Digest, Message, Notice
from hostd.daemon.notices.receivers import NotSentError, Receiver
from hostd.store.database import Store

_GATHER_S = 3.0  # for what follows from one cause, such as the jobs that are skipped after a failure
_FIRST_GAP_S, _LONGEST_GAP_S = 15.0, 900.0
_FAILURE_SHOWN_S = 24 * 3600.0


class Outbox:
    """A notice is kept until it has been sent, through failures, reloads and reboots."""

    def __init__(self, receiver: Receiver, store: Store, faults: Faults, clock: Clock) -> None:
        self.receiver = receiver
        self._store = store
        self._faults = faults
        self._clock = clock
        self._part, self._note = f"notifying {receiver.name}", f"unsent notices {receiver.key}"
        self._waiting = store.note(self._note, Digest) or Digest()
        self._in_flight = Digest()
        self._has_news = asyncio.Event()
        self._is_saving = False

    def add(self, notice: Notice) -> None:
        self._waiting.add(notice)
        self._has_news.set()
        if not self._is_saving:  # one write for a whole burst, and none inside the caller's
            self._is_saving = True
            asyncio.get_running_loop().call_soon(self._save)

    async def run(self) -> None:
        try:
            try:
                await self.receiver.check()
            except NotSentError as error:
                self._note_failure(error)
            while True:
                await self._send_burst()
        finally:
            self._faults.note_recovery(self._part)  # the next config may have mended or removed this receiver

    async def send(self, message: Message) -> str | None:
        """Return why it could not be sent. The status shows that until something is."""
        try:
            await self.receiver.send(message)
        except NotSentError as error:
            self._note_failure(error)
            return str(error)
        self._faults.note_recovery(self._part)
        return None

    async def _send_burst(self) -> None:
        """The gap between messages doubles for as long as there is more to send, be that news or a retry."""
        while not self._waiting:
            self._has_news.clear()
            await self._has_news.wait()
        await asyncio.sleep(_GATHER_S)
        gap_s = _FIRST_GAP_S
        while self._waiting:
            await self._send_waiting()
            await asyncio.sleep(gap_s)
            gap_s = min(2 * gap_s, _LONGEST_GAP_S)

    async def _send_waiting(self) -> None:
        self._in_flight, self._waiting = self._waiting, Digest()
        try:
            if await self.send(self._in_flight.message(socket.gethostname(), self._clock.time())) is None:
                self._in_flight = Digest()
        finally:
            self._in_flight, self._waiting = Digest(), self._in_flight.followed_by(self._waiting)
            self._save()

    def _note_failure(self, error: NotSentError) -> None:
        self._faults.note(self._part, error, _FAILURE_SHOWN_S, is_expected=True)

    def _save(self) -> None:
        self._is_saving = False
        self._store.save_note(self._note, self._in_flight.followed_by(self._waiting), survives_power_cut=False)
