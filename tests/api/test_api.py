import json
import stat
from contextlib import closing
from itertools import islice

import pytest

from hostd import Client, ConflictError, ForbiddenError, UnauthorizedError
from tests.support.box import until

COMMAND = {"kind": "command", "command": ["true"]}


@pytest.fixture
def token(box):
    return box.start().cli("token").stdout.strip()


def test_a_token_may_not_bring_a_command_process_or_container_even_a_malformed_one(box, token):
    forbidden = [
        *[("/v1/jobs", body) for body in (COMMAND, {"kind": "render"}, {}, b"{", COMMAND | {"preset": "x"})],
        *[
            ("/v1/leases", {key: value})
            for key, value in [("pid", 1), ("pid", "x"), ("container", "c"), ("attached", 1)]
        ],
        ("/v1/fit", {"model": "/"}),
        *[(f"/v1/jobs/1/{topic}", {}) for topic in ("attempts", "progress")],
    ]
    assert {box.request("POST", *each, over_tcp=True, token=token).status for each in forbidden} == {403}
    assert (box.jobs(), box.leases()) == ([], [])


def test_a_token_may_read_lease_and_cancel(box, token):
    address = box.client.status()["listen"]
    remote = Client(f"http://{address}", token)
    remote.release(remote.renew(remote.acquire("remote", memory="1MiB")["id"])["id"])
    remote.cancel(box.submit(["sleep", "600"]))
    assert remote.wait("1")["outcome"] == "cancelled"
    with pytest.raises(ForbiddenError):
        remote.submit(["true"])
    with pytest.raises(UnauthorizedError):
        Client(address).status()


def test_the_state_is_the_owners_alone_and_the_token_lasts(box, token):
    box.client.wait(box.submit(["true"]))
    assert [path for path in [box.state, *box.state.rglob("*")] if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    box.kill_daemon()
    assert box.restart().cli("token").stdout.strip() == token


def test_bad_requests_get_a_problem_that_names_the_cause(box):
    lease = {"name": "x", "memory": 1}
    cases = [
        ("POST", "/v1/leases", b"{oops", 422, "not JSON"),
        ("POST", "/v1/leases", b"[" * 100_000, 422, "not JSON"),
        ("POST", "/v1/leases", {"name": "x"}, 422, "memory: is required"),
        ("POST", "/v1/leases", lease | {"memory": "8"}, 422, "has no unit"),
        *[("POST", "/v1/leases", lease | {"memory": bad}, 422, "memory") for bad in (-1, True, float("nan"), [])],
        ("POST", "/v1/leases", lease | {"memroy": 1}, 422, "did you mean 'memory'"),
        ("POST", "/v1/leases", lease | {"slots": {"tpu": 1}}, 422, "the slots are gpu, nvenc, cpu_encode"),
        ("POST", "/v1/leases", lease | {"slots": {"gpu": 3}}, 422, "raise slots.gpu"),
        ("POST", "/v1/leases", lease | {"pid": 2**40}, 422, "no process"),
        ("POST", "/v1/leases", lease | {"container": "--help"}, 422, "not a container"),
        ("POST", "/v1/leases", lease | {"name": "a\nb"}, 422, "one line"),
        ("POST", "/v1/leases", lease | {"\ud800": 1}, 422, "unknown key"),
        ("POST", "/v1/jobs", {"kind": "dance"}, 422, "command, image, load, render, stream"),
        ("POST", "/v1/jobs", COMMAND | {"command": "ls -l"}, 422, "command: should be a valid list"),
        ("POST", "/v1/jobs", COMMAND | {"command": ["a\0"]}, 422, "NUL"),
        ("POST", "/v1/jobs", COMMAND | {"priority": 11}, 422, "priority"),
        ("POST", "/v1/jobs", COMMAND | {"cwd": "here"}, 422, "absolute"),
        ("POST", "/v1/jobs", {"preset": "night"}, 404, "no preset"),
        ("GET", "/v1/jobs?limit=0", None, 422, "limit"),
        *[("GET", f"/v1/jobs/{job_id}", None, 404, "no job") for job_id in ("7", "x", "9" * 40)],
        ("DELETE", "/v1/leases/x", None, 404, "no lease"),
        ("PUT", "/v1/status", None, 405, "Not Allowed"),
    ]
    box.start()
    for method, path, body, status, cause in cases:
        reply = box.request(method, path, body)
        assert (reply.status, reply.headers.get_content_type()) == (status, "application/problem+json"), reply
        assert cause in reply.body["detail"]


def test_jobs_are_listed_newest_first_in_pages(box):
    box.start()
    for _ in range(3):
        box.client.wait(box.submit(["true"]))
    first = box.client.jobs(limit=2)
    last = box.client.jobs(limit=2, before=first["next_before"])
    assert [[job["id"] for job in page["jobs"]] for page in (first, last)] == [["3", "2"], ["1"]]
    assert (last["next_before"], box.client.jobs(state="running")["jobs"]) == (None, [])


def test_events_tell_a_jobs_story_without_its_environment(box):
    box.start()
    with closing(box.client._transport.open("GET", "/v1/events").gen) as opening:
        stream = next(opening)
        box.submit(["true"], env={"SECRET": "hunter2"})
        lines = list(islice(stream, 15))
    types, data = [line.split()[1] for line in lines[::3]], [json.loads(line[6:]) for line in lines[1::3]]
    assert types == [b"job", b"lease", b"job", b"lease_ended", b"job"]
    assert [each["state"] for each in data[::2]] == ["queued", "running", "finished"]
    assert b"hunter2" not in b"".join(lines)


def test_a_jobs_lease_cannot_be_released_from_under_it(box):
    box.start().submit(["sleep", "600"])
    with pytest.raises(ConflictError, match="cancel the job instead"):
        box.client.release(until(box.leases)[0]["id"])
