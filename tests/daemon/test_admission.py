"""The ledger. Its decisions are tested on paper, and its measuring on real memory."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostd import NeverFitsError, NotAdmittedError
from hostd.core.units import GIB, MIB
from tests.support.box import HOSTD, python, until, until_exists
from tests.support.paper import program


def test_exactly_three_of_fifty_simultaneous_leases_are_granted(box, paper):
    box.start()
    with ThreadPoolExecutor(50) as pool:
        asked = pool.map(lambda n: box.request("POST", "/v1/leases", {"name": f"l{n}", "memory": "30GiB"}), range(50))
        statuses = sorted(reply.status for reply in asked)
    assert statuses == [201] * 3 + [409] * 47


def test_jobs_that_allocate_late_run_two_at_a_time_and_all_finish(box, paper):
    box.start()
    late = program("time.sleep(1); hold_gib(40); os.execvp(sys.argv[1], sys.argv[1:])")
    ids = [box.submit([*late, *until_exists(box.folder / f"go {n}")], memory="41GiB") for n in range(6)]
    for n, job_id in enumerate(ids):
        until(lambda job_id=job_id: (box.client.job(job_id)["peak_bytes"] or 0) > 40 * GIB)
        (box.folder / f"go {n}").touch()
    jobs = [box.client.wait(job_id) for job_id in ids]
    at_once = [sum(other["started_at"] <= job["started_at"] < other["finished_at"] for other in jobs) for job in jobs]
    assert max(at_once) == 2
    assert [job["outcome"] for job in jobs] == ["succeeded"] * 6
    assert all(40 * GIB < job["peak_bytes"] < 40 * GIB + 50 * MIB for job in jobs)


def test_the_next_decision_sees_a_process_that_hostd_did_not_start(box, paper):
    box.start()
    box.client.release(box.client.acquire("before", memory="75GiB")["id"])
    paper.use_outside(50 * GIB)
    with pytest.raises(NotAdmittedError, match="programs outside hostd hold") as refusal:
        box.client.acquire("after", memory="75GiB")
    assert refusal.value.reason["grantable_bytes"] == 55 * GIB


def test_what_can_never_fit_is_refused_at_once_with_the_reason(box, paper):
    box.start()
    with pytest.raises(NeverFitsError, match=r"can never fit: it claims 500\.0 GiB"):
        box.client.acquire("huge", memory="500GiB", wait="1h")
    ran = box.cli("run", "--memory", "500GiB", "--", "true")
    assert (ran.returncode, box.jobs()) == (125, [])
    assert "can never fit" in ran.stderr


def test_a_lease_is_credited_only_with_growth_since_its_grant(box):
    box.start()
    grow = "a = b'x' * (200 << 20); print(flush=True); input(); b = b'x' * (100 << 20); print(flush=True); input()"
    holder = box.spawn(python(grow), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    holder.stdout.readline()
    box.client.acquire("grows", memory="300MiB", pid=holder.pid)
    assert box.memory()["promised_bytes"] == 300 * MIB
    holder.stdin.write(b"\n")
    holder.stdout.readline()
    until(lambda: box.memory()["promised_bytes"] == pytest.approx(200 * MIB, abs=2 * MIB))
    holder.kill()
    until(lambda: not box.leases())


def test_a_double_fork_stays_counted(box):
    box.start()
    hide = f"({sys.executable} -c \"import time; data = b'x' * (150 << 20); time.sleep(600)\" &); sleep 600"
    box.submit(["sh", "-c", hide], memory="200MiB")
    until(lambda: box.memory()["leases_bytes"] > 150 * MIB)


def test_a_waiting_lease_is_granted_when_memory_comes_back(box, paper):
    box.start(slots={"gpu": 1})
    first = box.client.acquire("first", memory=0, slots={"gpu": 1})
    with pytest.raises(NotAdmittedError, match="0 of 1 are free"):
        box.client.acquire("impatient", memory=0, slots={"gpu": 1}, wait="100ms")
    with ThreadPoolExecutor() as pool:
        second = pool.submit(box.client.acquire, "second", memory=0, slots={"gpu": 1}, wait="1m")
        box.client.release(first["id"])
        assert second.result()["slots"] == {"gpu": 1}


def test_a_lease_ends_with_its_ttl_and_a_renewal_changes_its_size(box, paper):
    box.start()
    lease = box.client.acquire("sized", memory="100MiB")
    assert lease["expires_at"] - lease["granted_at"] == pytest.approx(300, abs=1)
    assert box.client.renew(lease["id"], memory="1GiB")["memory_bytes"] == GIB
    with pytest.raises(NotAdmittedError):
        box.client.renew(lease["id"], memory=box.memory()["total_bytes"] - box.memory()["floor_bytes"])
    assert box.memory()["promised_bytes"] == GIB
    assert box.client.renew(lease["id"], memory="50MiB", ttl="200ms")["memory_bytes"] == 50 * MIB
    until(lambda: not box.leases())


def test_the_queue_goes_by_priority_then_age(box, paper):
    box.start(slots={"gpu": 1})
    box.submit(until_exists(box.folder / "go"), gpu=True)
    box.job_in("running")
    for name, priority in [("low", 2), ("old", 5), ("young", 5), ("high", 9)]:
        box.submit(["sh", "-c", f"echo {name} >> order"], gpu=True, priority=priority)
    (box.folder / "go").touch()
    box.client.wait("2")
    assert (box.folder / "order").read_text().split() == ["high", "old", "young", "low"]


def test_a_job_that_holds_everything_can_still_call_hostd(box, paper):
    box.start(slots={"gpu": 1, "nvenc": 1, "cpu_encode": 1})
    script = """set -e
        until [ -e go ]; do sleep 0.02; done
        hostd run --gpu --memory 600MiB -- hostd run --gpu --memory 600MiB -- true
        hostd run -- true
        hostd ffmpeg -v error -f lavfi -i testsrc=d=0.2 -c:v h264_nvenc out.mp4
        hostd run --memory 2GiB -- true || echo "refused with $?"
        hostd submit --memory 300MiB -- true"""
    everything = {"memory": "600MiB", "slots": {"gpu": 1, "nvenc": 1, "cpu_encode": 1}, "cwd": str(box.folder)}
    box.request("POST", "/v1/jobs", {"kind": "command", "command": ["sh", "-c", script], **everything})
    box.job_in("running")
    while (left_bytes := box.memory()["grantable_bytes"]) > 0:
        box.request("POST", "/v1/leases", {"name": "the rest", "memory": left_bytes})
    (box.folder / "go").touch()
    assert box.client.wait("1")["outcome"] == "succeeded", box.output_of("1")
    assert "so it cannot wait" in box.output_of("1")
    assert "refused with 125" in box.output_of("1")
    assert (box.folder / "out.mp4").stat().st_size > 0
    submitted = box.client.wait(box.jobs()[0]["id"])
    assert submitted["started_at"] >= box.client.job("1")["finished_at"]


def test_a_nested_lease_that_outlives_its_parent_holds_its_whole_claim(box, paper):
    box.start()
    inner = f"{HOSTD} run --memory 200MiB -- sh -c 'touch started; exec sleep 600' &"
    box.submit(["sh", "-c", f"{inner} until [ -e started ]; do sleep 0.02; done"], memory="300MiB")
    box.client.wait("1")
    until(lambda: box.memory()["promised_bytes"] == pytest.approx(200 * MIB, abs=5 * MIB))
