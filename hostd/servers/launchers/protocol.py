"""What every way of launching a service can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from hostd.machine.commands import CommandError, output_of
from hostd.servers.killing import Target
from hostd.servers.server import ServiceError
from hostd.servers.sighting import Sighting

ANSWER_TIMEOUT_S = 30.0
STARTED_APART = (
    "its container's own command did not start it, so it would not come back after a stop; "
    "give it the 'docker exec' as its command, or its launcher as start_command"
)


class Launcher(ABC):
    """Each act may be repeated: starting what runs, or stopping what does not, changes nothing."""

    sees_its_end = True  # else `failure` cannot tell a server that has exited from one that is yet to appear

    @abstractmethod
    async def check_start(self) -> tuple[str, ...]:
        """Raise unless it could be started. Return its command line as it is now, as far as that is known."""

    async def check_stop(self, sighting: Sighting | None) -> None:
        """Raise unless `stop` would end the server that is running, and `start` bring it back."""
        await self.check_start()
        if await self.failure():
            raise ServiceError("something other than its unit, container or command runs it; stop that one yourself")

    @abstractmethod
    async def start(self, share: float | None) -> None:
        """`share` is for a command that leaves its share to hostd."""

    @abstractmethod
    async def stop(self) -> None: ...

    def aim(self, seen: Target) -> Target:
        """Add what only the launcher knows to what a reading found of the server. This must be quick."""
        return seen

    @abstractmethod
    async def failure(self) -> str | None:
        """Say how it ended and where its log is, if it no longer runs."""

    @abstractmethod
    async def log(self, line_count: int) -> list[str]:
        """Return the end of its output."""


async def text_of(
    command: Sequence[str], fix: str, timeout_s: float | None = ANSWER_TIMEOUT_S, *, with_stderr: bool = False
) -> str:
    try:
        return (await output_of(command, timeout_s, with_stderr=with_stderr)).decode(errors="replace")
    except CommandError as error:
        raise ServiceError(f"'{' '.join(command)}' failed: {error}; {fix}") from None
