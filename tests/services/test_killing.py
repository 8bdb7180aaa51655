"""Killing a server from a thread of its own, as the guard does. Docker and systemctl are stand-ins."""

import asyncio
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostd.core.leases import Container
from hostd.machine import pidfd, procfs
from hostd.machine.containers.engine import Description
from hostd.machine.processes import Process
from hostd.servers.killing import Target, Unit, target_of
from hostd.servers.protocol import Launch
from hostd.servers.server import ServiceError
from hostd.servers.sighting import Sighting
from tests.support.box import is_running


def kill(target):
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, target.kill()).result()


def stubborn(box):
    """Return a server that ignores SIGTERM, and the PID of its engine."""
    server = box.spawn(["sh", "-c", "trap '' TERM; sleep 600 & echo $!; wait"], stdout=subprocess.PIPE)
    with server.stdout:
        return procfs.identify(server.pid), int(server.stdout.readline())


@pytest.fixture
def calls(box, monkeypatch):
    """Returns what `docker` and `systemctl` have been asked."""
    for name in ("docker", "systemctl"):
        box.install(name, f'#!/bin/sh\necho "$*" >> {box.folder}/calls\n')
    monkeypatch.setenv("PATH", box.env["PATH"])
    return lambda: (box.folder / "calls").read_text().splitlines()


@pytest.fixture
def as_another_user(monkeypatch):
    def refuse(process, number):
        raise PermissionError

    monkeypatch.setattr(pidfd, "send", refuse)


def test_a_server_goes_with_the_engines_that_no_reading_has_seen_yet(box):
    (server, engine_pid), (bystander, its_engine_pid) = stubborn(box), stubborn(box)
    kill(Target((server,)))
    assert [is_running(pid) for pid in (server.pid, engine_pid, bystander.pid)] == [False, False, True]
    kill(Target((server, bystander)))
    assert not is_running(its_engine_pid)


def test_no_restart_policy_is_left_to_bring_it_back(box, calls):
    server, engine_pid = stubborn(box)
    kill(Target((server,), container=Container("c" * 64, server), unit=Unit("vllm", "--user")))
    assert not is_running(engine_pid)
    assert calls() == [f"stop -t 0 {'c' * 64}", "--user --no-ask-password stop --no-block vllm"]


def test_another_users_unit_is_left_to_systemd_and_a_refusal_is_the_cause(box, calls, as_another_user):
    server = box.spawn(["sleep", "600"])
    target = Target((procfs.identify(server.pid),), unit=Unit("vllm", "--system"))
    box.install("systemctl", '#!/bin/sh\n[ "$3" = stop ] || { echo Access denied >&2; exit 1; }\n')
    with pytest.raises(ServiceError, match="Access denied; run 'hostd setup' again"):
        kill(target)
    box.install("systemctl", f'#!/bin/sh\n[ "$3 $4" != "kill --signal=SIGKILL" ] || kill -9 {server.pid}\n')
    kill(target)
    assert server.wait() == -9


def test_another_users_bare_process_is_reported_at_once(box, as_another_user):
    server = box.spawn(["sleep", "600"])
    with pytest.raises(ServiceError, match=f"process {server.pid} belongs to another user"):
        kill(Target((procfs.identify(server.pid),)))


@pytest.mark.parametrize(
    ("is_apart", "has_neighbour", "goes"), [(False, False, True), (True, False, False), (False, True, False)]
)
def test_a_container_goes_only_if_the_server_has_it_to_itself(is_apart, has_neighbour, goes):
    container = Container("c" * 64, procfs.identify(os.getppid()))
    top = Process(procfs.identify(os.getpid()), 0, (), container.id)
    seen = Sighting("vllm", top, frozenset({top.pid}), Launch(), None, Description(container.id), is_apart)
    assert (target_of(seen, container, [seen] * has_neighbour).container == container) == goes
