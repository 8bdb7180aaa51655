import os
import signal

import pytest

from hostd.core.units import MIB
from hostd.machine import procfs
from tests.support.box import until
from tests.support.models import cached_mib, chill, safetensors_loader, slow_mount, write_model

pytestmark = [
    pytest.mark.long,
    pytest.mark.alone,
    pytest.mark.skipif(not os.access("/dev/fuse", os.W_OK), reason="the emulated NAS needs FUSE"),
]


def test_loads_share_reads_and_a_dead_nas_stalls_only_its_own(box, shards):
    originals = write_model(box.folder / "remote", 2, 16)
    with slow_mount(box.folder / "remote", "--mb-per-s", "40") as nas:
        box.start()
        command = safetensors_loader(nas.files(originals))
        for job_id in [box.submit(command, model=nas.path) for _ in range(2)]:
            assert "network storage" in box.client.wait(job_id)["load"]["window_basis"]
        assert 32 * MIB < nas.sent_bytes < 33 * MIB

        chill(nas.files(originals))
        (hold := box.folder / "remote.hold").touch()  # so that neither load can end before the NAS dies
        stuck = [box.client.load(nas.path)["id"], box.submit(command, model=nas.path)]
        nas.process.send_signal(signal.SIGSTOP)
        hold.unlink()
        assert box.cli("load", "m").returncode == 0
        assert cached_mib(shards) == [32, 32, 32, 32]
        for job_id in stuck:
            until(lambda job_id=job_id: box.client.job(job_id)["load"]["state"] == "stalled")
            assert f"{nas.path}" in box.cli("why", job_id).stdout
        assert "cancelled" in box.cli("cancel", stuck[0], timeout=5).stderr

        [reader] = [pid for pid in procfs.tree(box.daemon.pid) if procfs.read(pid, "comm") == b"hostd-reader\n"]
        box.daemon.terminate()
        assert box.daemon.wait(5) == 0
        nas.process.send_signal(signal.SIGCONT)
        until(lambda: procfs.identify(reader) is None)
        assert box.restart().client.wait(stuck[1])["outcome"] == "succeeded"
