"""Running a short helper program for its output."""

import asyncio
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress


class CommandError(Exception):
    pass


async def output_of(
    command: Sequence[str],
    timeout_s: float | None,
    *,
    cwd: str | None = None,
    environment: Mapping[str, str] | None = None,
    with_stderr: bool = False,
) -> bytes:
    stderr = subprocess.STDOUT if with_stderr else subprocess.PIPE
    try:
        helper = await asyncio.create_subprocess_exec(
            *command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, cwd=cwd, env=environment
        )
    except OSError as error:
        raise CommandError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        output, complaint = await asyncio.wait_for(helper.communicate(), timeout_s)
    except TimeoutError:
        raise CommandError(f"{command[0]} did not answer") from None
    finally:
        if helper.returncode is None:
            with suppress(ProcessLookupError):
                helper.kill()
            await asyncio.wait([asyncio.create_task(helper.wait())], timeout=1)  # on a dead NAS it may never die
    if helper.returncode:
        raise CommandError((output if with_stderr else complaint).decode(errors="replace").strip())
    return output
