"""One part of the daemon at a time, on a fake clock, with a real store."""

from contextlib import closing

import pytest

from hostd.store.database import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "db")) as store:
        yield store
