import time
from contextlib import closing

import pytest

from hostd._paths import StateDir
from hostd.daemon.events import Events
from hostd.daemon.jobs.spooled import take_in_spooled
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.leases.table import LeaseTable
from hostd.runner.folder import Launch, Result
from hostd.runner.spool import Spool
from hostd.store.database import Store


def test_a_crash_while_taking_in_a_finished_encode_does_not_queue_it(tmp_path):
    def crash(_event):
        raise SystemExit

    state, crashing = StateDir(tmp_path), Events()
    crashing.job.subscribe(crash)
    spool = Spool(state.spool)
    spool.add(Launch(["ffmpeg", "-i", "in.mp4", "out.mp4"]), Result(0))
    with closing(Store(state.database)) as store:
        with pytest.raises(SystemExit):
            take_in_spooled(spool, JobTable(state, store, LeaseTable(store, crashing, time), crashing, time), time)
        assert store.unfinished_jobs() == []
        assert [job.outcome for job in store.newest_jobs(9)] == ["succeeded"]
