import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.box import PYTHON_WARNING, Box
from tests.support.card import Card
from tests.support.docker import StandInDocker
from tests.support.nvml import FakeNvml, build_library
from tests.support.paper import Paper, private_mounts
from tests.support.post_mortem import post_mortem

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when == "call" and "box" in item.funcargs:
        report.sections += post_mortem(item.funcargs["box"]).items()
    return report


@pytest.fixture
def box():
    # Not tmp_path, which can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="hostd-") as folder, closing(Box(Path(folder))) as box:
        yield box
        assert "Traceback" not in box.daemon_log(), box.daemon_log()
        assert not PYTHON_WARNING.search(box.daemon_log()), box.daemon_log()


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def nvml(box, nvml_library):
    """Makes the box a GB10, until told otherwise."""
    fake = FakeNvml(nvml_library, box.folder / "nvml")
    box.env |= fake.env
    yield fake
    fake.recover()


@pytest.fixture
def card(box, nvml):
    """Makes the box one with a 24 GiB card, on which the stand-in servers hold memory."""
    with closing(Card(box, nvml)) as card:
        yield card


@pytest.fixture
def paper(box, nvml):
    """Makes the box a GB10 of 121.7 GiB whose memory is only declared. Use it for tests of what hostd decides."""
    if not private_mounts():
        pytest.skip("a declared /proc/meminfo needs root, or unprivileged user namespaces")
    with closing(Paper(box, nvml)) as paper:
        yield paper


@pytest.fixture
def docker(box):
    with closing(StandInDocker(box)) as docker:
        yield docker
        box.close()  # while cancelling can still reach it
