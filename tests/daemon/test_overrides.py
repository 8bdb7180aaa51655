import pytest

from hostd import NotAdmittedError
from hostd.core.units import MIB
from tests.support.box import HOSTD, until, until_exists


def test_a_pause_stops_new_work_but_not_work_under_way_and_outlasts_a_restart(box):
    box.start()
    running = box.submit(until_exists(box.folder / "go", then=f"{HOSTD} run --memory 1MiB -- true"), memory="200MiB")
    box.job_in("running", running)
    box_id = box.client.status()["id"]
    assert box.cli("pause").returncode == 0
    box.kill_daemon()
    box.restart()

    waiting = box.submit(["true"])
    assert until(lambda: box.client.job(waiting)["reason"])["code"] == "paused"
    with pytest.raises(NotAdmittedError, match="hostd resume"):
        box.client.acquire("app", memory=1)
    box.client.hold("1MiB", "1m")
    (box.folder / "go").touch()
    assert box.client.wait(running)["outcome"] == "succeeded"
    assert "paused" in box.cli("status").stdout
    assert box.client.status()["id"] == box_id

    box.cli("resume")
    assert box.client.wait(waiting)["outcome"] == "succeeded"


def test_a_hold_is_promised_until_its_time_is_up_or_it_is_released(box):
    box.start()
    lease_id = box.cli("hold", "64MiB", "--for", "2h").stdout.strip()
    [lease] = box.leases()
    assert box.memory()["promised_bytes"] == 64 * MIB
    assert lease["expires_at"] - lease["granted_at"] == pytest.approx(7200, abs=1)
    namesake = box.client.hold("64MiB", "2h", name=lease_id)
    assert box.cli("release", lease_id).returncode == 0
    assert [each["id"] for each in box.leases()] == [namesake["id"]]
    box.client.release(namesake["id"])
    box.client.hold("64MiB", 0.2)
    until(lambda: not box.leases())
    assert "can never fit" in box.cli("hold", "900TiB").stderr
    assert "is not a duration" in box.cli("hold", "1GiB", "--for", "2").stderr
