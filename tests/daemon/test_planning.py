"""The day's plan in the real daemon: order, gaps, deadlines, dependencies and batches."""

import json
import time

import pytest

from hostd import ConflictError, NeverFitsError, NotFoundError
from hostd.jobs.deadlines import parse_deadline
from tests.support.box import until, until_exists

pytestmark = pytest.mark.long


def test_a_later_job_of_higher_priority_goes_first_and_a_short_one_fills_the_gap_without_delaying_it(box, paper):
    paper.be_a_card()
    box.start(slots={"gpu": 9})
    box.job_in("running", box.submit(until_exists(box.folder / "go"), gpu_memory="14GiB", estimate="1h"))
    early = box.submit(["true"], gpu_memory="20GiB", estimate="10m")
    urgent = box.submit(["true"], gpu_memory="20GiB", estimate="10m", priority=9)
    long = box.submit(["true"], gpu_memory="8GiB", estimate="5h", priority=1)
    short = box.submit(["true"], gpu_memory="8GiB", estimate="1m", priority=1)
    assert box.client.wait(short)["outcome"] == "succeeded"
    assert box.client.job(long)["state"] == "queued"

    starts = {job["id"]: job["start_at"] - time.time() for job in box.client.plan()["jobs"]}
    assert 3000 < starts[urgent] < starts[early] < starts[long]
    assert "should start about" in box.cli("why", urgent).stdout
    assert "sh" in box.cli("plan").stdout

    (box.folder / "go").touch()
    started = [box.client.wait(job)["started_at"] for job in (urgent, early, long)]
    assert started == sorted(started)
    replay = box.cli("simulate", "--history", "--json")
    assert json.loads(replay.stdout)["starts"].keys() == set("12345"), replay.stderr


def test_a_deadline_that_will_be_missed_is_said_so_and_one_that_can_be_met_goes_first(box, paper):
    box.start(slots={"gpu": 1})
    box.job_in("running", box.submit(until_exists(box.folder / "go"), gpu=True, estimate="10m"))
    terms = ("submit", "--gpu", "--memory", "16MiB", "--estimate", "1h")
    assert "will miss its deadline" in box.cli(*terms, "--deadline", "30m", "true").stderr
    assert box.cli(*terms, "true").returncode == 0
    assert "deadline" not in box.cli(*terms, "--deadline", "2h", "true").stderr
    until(lambda: all(job["start_at"] for job in box.client.plan()["jobs"]))
    assert [job["will_miss_deadline"] for job in box.client.plan()["jobs"]] == [False, True, False, False]
    assert "is not a deadline" in box.cli(*terms, "--deadline", "25:00", "true").stderr
    (box.folder / "go").touch()
    started = {job: box.client.wait(job)["started_at"] for job in "234"}
    assert min(started, key=started.get) == "4"


def test_a_jobs_duration_is_learned_from_its_earlier_runs(box, paper):
    box.start()
    first = box.client.wait(box.submit(["sleep", "0.3"]))
    assert first["estimate_s"] is None
    again = box.client.job(box.submit(["sleep", "0.3"]))
    assert again["estimate_s"] == pytest.approx(first["finished_at"] - first["started_at"])


def test_a_failed_unit_skips_the_assembly_and_is_retried_alone(box, paper):
    (box.folder / "film").mkdir()
    (box.folder / "film/batch.yaml").write_text("""
shared: {memory: 16MiB, priority: 6, gpu: yes}
units:
  - command: [sh, -c, 'echo a >> a.part']
  - command: [sh, -c, 'test -e fixed && echo b >> b.part']
assembly: {command: [sh, -c, 'cat *.part'], memory: 16MiB}
""")
    box.start()
    ran = box.cli("batch", "film/batch.yaml")
    assert ran.stdout.split() == ["1", "2", "3"], ran.stderr
    last = box.submit(["true"], after=["3"])
    assert [box.client.wait(job)["outcome"] for job in "1234"] == ["succeeded", "failed", "skipped", "skipped"]
    assert "hostd retry 2" in box.client.job("3")["detail"]
    with pytest.raises(ConflictError, match="retry that one"):
        box.client.retry("3")
    with pytest.raises(ConflictError, match="needs no retry"):
        box.client.retry("1")

    box.kill_daemon()
    box.restart()
    (box.folder / "film/fixed").touch()
    assert box.cli("retry", "2").stdout == "2\n"
    assert box.client.wait(last)["outcome"] == "succeeded"
    assert box.output_of("3") == "a\nb\n"


def test_a_batch_is_queued_whole_or_not_at_all_and_its_mistakes_are_placed(box, paper):
    box.start()
    with pytest.raises(NeverFitsError, match="unit 2"):
        box.client.batch([{"command": ["true"]}, {"command": ["true"], "memory": "900TiB"}])
    with pytest.raises(NotFoundError):
        box.submit(["true"], after=["99"])
    (box.folder / "batch.yaml").write_text("units:\n  - command: [a]\n  - comand: [b]\n")
    assert "batch.yaml:3: units.1.comand: unknown key; did you mean" in box.cli("batch", "batch.yaml").stderr
    assert box.jobs() == []


def test_a_render_may_follow_the_jobs_that_make_its_inputs(box, paper):
    box.start()
    picture = "ffmpeg -v error -f lavfi -i color=red:s=64x64 -frames:v 1 still.png"
    maker = box.submit(until_exists(box.folder / "go", then=picture), memory="128MiB")
    spec = {"output": "film.mp4", "size": "64x64", "scenes": [{"image": "still.png", "duration": "0.2s"}]}
    render = box.client.render(spec, cwd=box.folder, after=[maker])["id"]
    assert until(lambda: box.client.job(render)["reason"])["code"] == "waits_for_jobs"
    (box.folder / "go").touch()
    assert box.client.wait(render)["outputs"] == [str(box.folder / "film.mp4")]


@pytest.mark.parametrize(
    ("given", "now", "meant"),
    [
        ("07:00", "2027-03-27 22:00", "2027-03-28 07:00"),  # across the night on which the clocks go forward
        ("7:00", "2027-01-01 06:59", "2027-01-01 07:00"),
        ("2h", "2027-01-01 23:00", "2027-01-02 01:00"),
        ("2027-02-01 07:00", "2027-01-01 23:00", "2027-02-01 07:00"),
        ("2027-02-01T07:00Z", "2027-01-01 23:00", "2027-02-01 08:00"),
        *((wrong, "2027-01-01 23:00", None) for wrong in ("7", 7, True, "", "2026-01-01 07:00", "2027-02-01", 1e300)),
    ],
)
def test_deadlines_are_read_on_the_local_clock(given, now, meant, monkeypatch, request):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        now, meant = (each and time.mktime(time.strptime(each, "%Y-%m-%d %H:%M")) for each in (now, meant))
        if meant:
            assert parse_deadline(given, now) == meant
        else:
            with pytest.raises(ValueError, match="such as 07:00"):
                parse_deadline(given, now)


def test_a_retry_reaches_every_job_of_a_diamond_and_a_nested_job_cannot_wait(box, paper):
    box.start()
    top = box.submit(["test", "-e", "fixed"])
    left = box.submit(["true"], after=[top])
    jobs = [left, box.submit(["true"], after=[top, left]), box.submit(["true"], after=[top])]
    assert [box.client.wait(job)["outcome"] for job in jobs] == ["skipped"] * 3
    nested = box.cli("run", "--", "hostd", "run", "--after", top, "--", "true")
    assert (nested.returncode, "hostd submit --after" in nested.stderr) == (125, True)
    (box.folder / "fixed").touch()
    box.client.retry(top)
    assert [box.client.wait(job)["outcome"] for job in jobs] == ["succeeded"] * 3


def test_a_submit_says_that_a_deadline_will_be_missed_though_its_round_is_slow(box, nvml):
    box.start().client.wait(box.submit(["true"]))
    nvml.hang()  # which the next round waits for
    job = box.client.submit(["sleep", "600"], memory="16MiB", estimate="2h", deadline="1h")
    assert job["will_miss_deadline"]
