"""Acting on a container's processes. They are usually root's, so the engine does what hostd itself may not."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import aiohttp

from hostd.core.leases import Container, ProcessId
from hostd.machine import pidfd, procfs
from hostd.machine.commands import CommandError
from hostd.machine.containers import engine
from hostd.machine.containers.calls import OOM_SCORE_ADJUSTMENT
from hostd.machine.containers.execs import members

_KILL_TIMEOUT_S = 10.0

_docker_sockets: list[str] = []  # the one that the owner's context names, once that has been asked


async def prepare_to_kill(container: Container) -> None:
    """Do, while there is memory for it, what makes the container quick to kill and the kernel's first choice."""
    if container.engine == "docker" and not _docker_sockets:
        with suppress(CommandError):
            address = await engine.ask("docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
            if address.startswith("unix://"):
                _docker_sockets.append(address.strip().removeprefix("unix://"))
    refused = [each for each in members(container) if not _raise_oom_score(each)]
    if refused:
        with suppress(CommandError):
            script = f'for pid; do echo {OOM_SCORE_ADJUSTMENT} >"/proc/$pid/oom_score_adj"; done'
            await _ask_to_run(container, _for_each(refused, script))


async def stop(container: Container, grace_s: float) -> None:
    """Send SIGTERM, then SIGKILL after the grace period. Raises CommandError."""
    if container.exec_session is None:
        await engine.stop(container.id, container.engine, grace_s)
        return
    for number in (signal.SIGTERM, signal.SIGKILL):
        processes = members(container)
        if refused := _signal(processes, number):
            await _ask_to_run(container, _killing(refused, number))
        await _until_exited(processes, grace_s)


async def kill(container: Container) -> None:
    """Return once it has ended, or raise CommandError.

    A box that is running out may have no room for the `docker` command, so this calls Docker's API itself.
    """
    if procfs.is_alive(container.init):  # first its tree, since finding its other processes takes a scan of them all
        await _kill(container, list(filter(None, map(procfs.identify, procfs.tree(container.init.pid)))))
    await _kill(container, members(container))


async def _kill(container: Container, processes: Sequence[ProcessId]) -> None:
    if refused := _signal(processes, signal.SIGKILL):
        if container.engine == "docker" and _docker_sockets:
            await _kill_by_api(container, refused)
        else:
            await stop(container, 0)
    if not await _until_exited(processes, _KILL_TIMEOUT_S):
        raise CommandError("it has outlived SIGKILL")


async def _kill_by_api(container: Container, processes: Sequence[ProcessId]) -> None:
    connector, timeout = aiohttp.UnixConnector(_docker_sockets[0]), aiohttp.ClientTimeout(total=_KILL_TIMEOUT_S)
    try:
        async with aiohttp.ClientSession(
            "http://docker", connector=connector, timeout=timeout, raise_for_status=True
        ) as api:
            if container.exec_session is None:
                await api.post(f"/containers/{container.id}/kill")
                return
            asked = {"User": "0", "Cmd": _killing(processes, signal.SIGKILL)}
            created = await (await api.post(f"/containers/{container.id}/exec", json=asked)).json()
            await api.post(f"/exec/{created['Id']}/start", json={"Detach": True})
    except (aiohttp.ClientError, TimeoutError) as error:
        if any(map(procfs.is_alive, processes)):  # else it only ended first
            raise CommandError(f"Docker did not kill it: {str(error) or 'it gave no answer'}") from None


def _signal(processes: Sequence[ProcessId], number: int) -> list[ProcessId]:
    """Return those that hostd may not signal."""
    refused = []
    for process in processes:
        try:
            pidfd.send(process, number)
        except PermissionError:
            refused.append(process)
    return refused


def _raise_oom_score(process: ProcessId) -> bool:
    if int(procfs.read(process.pid, "oom_score_adj") or OOM_SCORE_ADJUSTMENT) >= OOM_SCORE_ADJUSTMENT:
        return True
    with suppress(OSError):
        return bool(Path(f"/proc/{process.pid}/oom_score_adj").write_text(str(OOM_SCORE_ADJUSTMENT)))
    return False


def _killing(processes: Sequence[ProcessId], number: int) -> list[str]:
    return _for_each(processes, f'kill -{number:d} "$@"; true')


def _for_each(processes: Sequence[ProcessId], script: str) -> list[str]:
    """Return a command for inside the container, whose script is given the PIDs that the processes have there."""
    return ["sh", "-c", script, "sh", *map(str, filter(None, (procfs.innermost_pid(each.pid) for each in processes)))]


async def _ask_to_run(container: Container, command: list[str]) -> None:
    await engine.ask(container.engine, "exec", "--user=0", container.id, *command)


async def _until_exited(processes: Sequence[ProcessId], longest_s: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(longest_s):
            for process in processes:
                await pidfd.exited(process)
    return not any(map(procfs.is_alive, processes))
