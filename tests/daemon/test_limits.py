import json
import os
import signal
import socket
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing

import pytest
import yaml

from hostd import HostdError, InvalidRequestError, LimitError
from hostd.core.units import MIB
from tests.support.box import HOSTD, python, until, until_exists

pytestmark = pytest.mark.long


def test_past_each_limit_more_is_refused_with_its_name(box):
    box.start(limits={"queue": 2, "leases": 2, "listeners": 2})
    box.client.pause()
    for _ in range(2):
        box.submit(["true"])
        box.client.hold(1, "1h")
    with pytest.raises(LimitError, match=r"limits\.queue"):
        box.submit(["true"])
    with pytest.raises(LimitError, match=r"limits\.leases"):
        box.client.hold(1, "1h")
    with ExitStack() as listeners:
        for path in ("/v1/events", "/v1/jobs/1/log?follow=true"):
            listener = listeners.enter_context(socket.socket(socket.AF_UNIX))
            listener.connect(str(box.state / "hostd.sock"))
            listener.sendall(f"GET {path} HTTP/1.1\r\nHost: hostd\r\n\r\n".encode())
            assert b" 200 " in listener.recv(1024)
        assert "limits.listeners" in box.request("GET", "/v1/events").body["detail"]
    deep = box.request("POST", "/v1/jobs", b'{"kind": "image", "workflow":' + b'{"a":' * 500 + b"1" + b"}" * 501)
    assert (deep.status, "nested" in deep.body["detail"]) == (422, True)


def test_claims_nest_only_so_deep(box):
    box.start()
    body, statuses = {"name": "x", "memory": 0, "attached": True}, []
    for _ in range(17):
        statuses.append(box.request("POST", "/v1/leases", body).status)
    assert statuses == [201] * 16 + [429]


def test_a_long_log_keeps_its_head_and_its_end(box):
    box.start(limits={"log": "2MiB"})
    job = box.submit(["sh", "-c", "echo first; yes | head -c 20000000; echo last"])
    box.client.wait(job)
    until(lambda: (box.state / "jobs" / job / "log").stat().st_blocks * 512 < 3.1 * MIB)
    log = box.output_of(job)
    assert (log[:6], log[-5:], "[hostd dropped 17 MiB here" in log, "\0" in log) == ("first\n", "last\n", True, False)


def test_old_history_and_logs_are_pruned_but_not_what_a_waiting_job_needs(box):
    box.start()
    for _ in range(5):
        box.client.wait(box.submit(["echo", "said"]))
    box.client.pause()
    waiting = box.submit(["true"], after=["1"])
    box.kill_daemon()
    (box.state / "jobs/5/launch.json").write_text("an environment that a crash left behind")
    box.start(limits={"history_jobs": 3, "all_logs": "5KiB"})
    until(lambda: not (box.state / "jobs/5/launch.json").exists())
    until(lambda: sorted(each.parent.name for each in box.state.glob("jobs/*/log")) == ["5"])
    assert [job["id"] for job in box.jobs()] == ["6", "5", "4", "1"]
    box.client.resume()
    assert box.client.wait(waiting)["outcome"] == "succeeded"
    box.kill_daemon()
    box.start(limits={"history": "0s"})
    until(lambda: not box.jobs())
    assert box.submit(["true"]) == "7"


@pytest.mark.skipif(os.geteuid() != 0, reason="a disk small enough to fill needs a mount")
def test_a_full_disk_refuses_new_jobs_stops_no_running_one_and_loses_nothing(box):
    box.state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", box.state], check=True)
    try:
        box.start(slots={"gpu": 1})
        running = box.submit(until_exists(box.folder / "go", then="exit 7"), gpu=True)
        box.job_in("running", running)
        queued = box.submit(["true"], gpu=True)
        with pytest.raises(OSError, match="No space"):
            (box.state / "filler").write_bytes(bytes(5 * MIB))
        with pytest.raises(HostdError, match="check that the disk has room"):
            box.submit(["true"])
        assert "cannot_record" in [each["code"] for each in box.client.status()["warnings"]]

        (box.folder / "go").touch()
        assert box.client.wait(running)["exit_code"] == 7
        assert "must be written" in box.cli("reload").stderr
        until(lambda: box.client.job(queued)["reason"]["code"] == "cannot_start")
        (box.state / "filler").unlink()
        assert box.client.wait(queued)["outcome"] == "succeeded"
        assert not list(box.state.glob("jobs/*/*.json"))
        box.kill_daemon()
        assert [job["exit_code"] for job in box.restart().jobs()] == [0, 7]
    finally:
        box.close()
        subprocess.run(["umount", "--lazy", box.state], check=True)


def test_a_damaged_database_is_named_and_stops_no_running_job(box):
    box.start()
    box.job_in("running", box.submit(until_exists(box.folder / "go", then="touch ended")))
    box.kill_daemon()
    with closing(sqlite3.connect(box.state / "hostd.db")) as database, database:
        database.execute("UPDATE jobs SET record = substr(record, 1, 500)")
    refused = box.cli("serve", "--config", "config.yaml")
    assert "hostd.db: a record cannot be read; it is damaged" in refused.stderr
    assert "Traceback" not in refused.stderr
    (box.folder / "go").touch()
    until((box.folder / "ended").exists)
    for file in box.state.glob("hostd.db*"):
        file.unlink()
    assert box.restart().submit(["true"]) == "2"  # and not 1, whose log is still there


def test_a_reload_takes_up_a_good_config_and_keeps_the_old_one_over_a_bad_one(box):
    box.start(slots={"gpu": 1})
    box.job_in("running", box.submit(until_exists(box.folder / "go", then="exit 3"), gpu=True))
    caller = box.spawn([HOSTD, "run", "--gpu", "--memory", "16MiB", "--", "true"])
    box.job_in("queued", "2")
    waiter = box.spawn(python("import hostd\nwith hostd.lease('x', memory=1, slots={'gpu': 1}, wait='1m'): pass"))
    config = box.folder / "config.yaml"

    config.write_text("slots:\n  gpus: 2\n")
    assert "config.yaml:2: slots.gpus: unknown key" in box.cli("reload").stderr
    config.write_text("listen: 127.0..1:7411")
    assert "is not an address" in box.cli("reload").stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config.write_text(yaml.safe_dump({"listen": f"127.0.0.1:{taken.getsockname()[1]}", "slots": {"gpu": 2}}))
        with pytest.raises(InvalidRequestError, match="old one stays in force: cannot listen"):
            box.client.reload()
    assert box.client.job("2")["state"] == "queued"

    config.write_text("listen: off\nslots: {gpu: 2}\n")
    until(lambda: box.daemon.send_signal(signal.SIGHUP) or box.daemon_log().count("ready on") > 4)  # they overlap
    assert (caller.wait(), waiter.wait()) == (0, 0)
    assert until(box._answers)["warnings"] == []
    (box.folder / "go").touch()
    assert box.client.wait("1")["exit_code"] == 3


def test_a_secret_in_a_jobs_environment_reaches_no_reply_event_or_log(box):
    secret = "hunter2-7f3a"
    env = box.env | {"API_KEY": secret}
    preset = {"kind": "command", "command": ["true"], "env": {"API_KEY": secret}}
    service = {"kind": "ollama", "url": "http://127.0.0.1:1", "command": ["false"], "env": {"API_KEY": secret}}
    box.start(presets={"p": preset}, services={"s": service})
    events, seen = box.client.events(), []
    threading.Thread(target=lambda: _gather(events, seen), daemon=True).start()
    until(lambda: box.client.hold(1, 0.01) and seen)

    box.cli("service", "start", "s")
    jobs = [box.submit(command, env=env) for command in (["true"], ["no-such-program"], ["false"])]
    jobs += [box.client.run_preset("p")["id"], box.client.batch([{"command": ["true"]}], env=env)["units"][0]["id"]]
    said = [box.client.wait(job) for job in jobs] + [box.client.retry(jobs[2], env=env), box.client.wait(jobs[2])]
    for wrong in ({"API_KEY": secret + "\0"}, {"API_KEY": [secret]}, secret, {f"API_KEY={secret}": ""}):
        said.append(box.request("POST", "/v1/jobs", {"kind": "command", "command": ["true"], "env": wrong}).body)
    said += [box.request("GET", f"/v1/{each}").body for each in ("status", "jobs", "plan", "presets", "scenario")]
    said += [box.daemon_log(), *map(box.output_of, jobs), seen]
    assert secret not in json.dumps(said)


def _gather(events, seen):
    try:
        seen.extend(events)
    except HostdError:
        return
