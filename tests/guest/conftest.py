import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.guest.guest import Guest
from tests.guest.machine import Machine


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(900))  # a boot alone can take minutes on a busy machine


@pytest.fixture(scope="session")
def booted_guest():
    # Not tmp_path, which can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="guest-") as folder, closing(Machine(Path(folder))) as machine:
        machine.wait_for_boot()
        yield Guest(machine)


@pytest.fixture
def guest(booted_guest):
    """The guest, with no daemon yet, and nothing left of the last test."""
    booted_guest.clean()
    yield booted_guest
    log = booted_guest.daemon_log()
    print(log)  # pytest shows it if the test failed
    assert "Traceback" not in log
