"""Notices from a real daemon, through Apprise to a webhook on loopback, and through real commands."""

import asyncio
import json
import os
import signal

import psutil
import pytest

from hostd.config import load_config
from hostd.config.notify import NotifyConfig
from hostd.daemon.notices import receivers
from hostd.daemon.notices.messages import Message
from hostd.errors import InvalidRequestError
from tests.support.box import free_port, is_running, until

NAME = "<b>$(touch pwned) :smile: \\n é"


@pytest.mark.long
def test_a_burst_reaches_each_receiver_as_one_message_while_another_hangs(box, webhook):
    box.install("tell-me", f'#!/bin/sh\ncd {box.folder}; (echo "$HOSTD_TITLE"; cat) > part; mv part told')
    box.start(notify={"urls": [webhook.url("hangs"), webhook.url("works")], "command": ["bin/tell-me"]})
    box.client.wait(box.submit(["true"]))
    box.client.pause()
    failed = box.submit(["sh", "-c", "exit 3"], name=NAME)
    box.submit(["true"], name="next", after=[failed])
    box.client.cancel(box.submit(["true"]))
    box.client.resume()

    [message] = until(lambda: webhook.received.get("hangs") and webhook.received.get("works"))
    assert message["title"].endswith(": a job did not succeed, a job was skipped")
    first, second = message["message"].splitlines()
    assert first.endswith(f" job 2 ({NAME}) failed with exit code 3")
    assert " job 3 (next) was skipped: " in second
    until((box.folder / "told").exists)
    assert (box.folder / "told").read_text().splitlines() == [message["title"], first, second]
    until(lambda: len(helpers_of(box)) == 1)  # a notice counts as sent only once its helper has ended
    assert box.outcome_of(box.submit(["true"])) == "succeeded"

    helpers = until(lambda: helpers_of(box))
    assert not any(webhook.secret in " ".join(words) for words in helpers.values())
    box.daemon.terminate()
    box.daemon.wait(timeout=20)
    assert not any(map(is_running, helpers))
    box.restart()
    until(lambda: len(webhook.received["hangs"]) == 2)
    assert webhook.received["hangs"][1] == message
    assert len(webhook.received["works"]) == 1


def helpers_of(box):
    processes = (each.info for each in psutil.process_iter(["pid", "ppid", "cmdline"]))
    children = {each["pid"]: each["cmdline"] or [] for each in processes if each["ppid"] == box.daemon.pid}
    return {pid: words for pid, words in children.items() if "apprise" in " ".join(words)}


@pytest.mark.long
def test_the_test_says_which_receiver_failed_and_why_but_shows_no_url(box, webhook):
    urls = [webhook.url("works"), webhook.url("forbids"), webhook.url("works", port=free_port())]
    urls += [webhook.url("works").replace("json", typo) for typo in ("jsno", "http")]
    command = ["sh", "-c", f"echo cannot reach {webhook.url('works')} >&2; exit 7"]
    box.start(notify={"urls": urls, "command": command})
    until(lambda: any("did you mean json://?" in each["message"] for each in box.client.status()["warnings"]), 60)

    tested = box.cli("notify", "test")
    assert tested.returncode == 1
    assert tested.stdout.splitlines() == [
        "URL 1 (json): sent",
        "URL 2 (json): failed: it answered HTTP 403 (Forbidden)",
        "URL 3 (json): failed: the connection was refused; check the host and port",
        "URL 4 (jsno): failed: Apprise has no jsno://; did you mean json://?",
        "URL 5 (http): failed: Apprise knows no service there; for a plain webhook, write json://HOST/PATH",
        "the command: failed: it exited with 7: cannot reach [a URL]",
    ]
    assert webhook.received["works"][0]["title"].endswith(": a test")
    status = json.dumps(box.client.status())
    assert "notifying URL 2 (json) failed: it answered HTTP 403" in status
    report = box.cli("doctor", "--report")
    [report_file] = box.folder.glob("hostd-report-*.json")
    assert webhook.secret not in status + box.daemon_log() + report.stdout + report.stderr + report_file.read_text()
    assert not any(webhook.secret.encode() in file.read_bytes() for file in box.state.glob("hostd.db*"))

    (box.folder / "config.yaml").write_text(json.dumps(box.config))
    box.client.reload()
    assert "notifying" not in json.dumps(box.client.status())
    assert "there is nobody to notify; set notify.urls" in box.cli("notify", "test").stderr


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("notify: {urls: [127.0.0.1/s3cr3t]}", "notify.urls.0: is not a URL; write it like"),
        ("notify: {urls: 'ntfy://127.0.0.1/s3cr3t, x'}", "notify.urls.0: is not a URL"),
        ("notify: ntfy://127.0.0.1/s3cr3t", "notify: should hold 'urls' or 'command'"),
        ("notify: {ntfy://127.0.0.1/s3cr3t}", "notify: should hold 'urls' or 'command'"),
        ("notify: {url: ntfy://127.0.0.1/s3cr3t}", "did you mean 'urls'"),
        ("notify: {command: curl 127.0.0.1/s3cr3t}", "notify.command: should be a list of words"),
    ],
)
def test_a_mistake_in_the_config_is_named_without_quoting_the_url(tmp_path, text, error):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InvalidRequestError, match=error) as raised:
        load_config(tmp_path / "config.yaml")
    assert "s3cr3t" not in str(raised.value)


def run(*command):
    [receiver] = receivers.receivers_in(NotifyConfig(command=list(map(str, command))))
    asyncio.run(receiver.send(Message("title", "body")))


def test_a_command_that_hangs_is_killed_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(receivers, "_PATIENCE_S", 1)
    with pytest.raises(receivers.NotSentError, match="it had not finished after 1s"):
        run("sh", "-c", 'sleep 100 & echo $! > "$0"; wait', tmp_path / "pid")
    until(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_a_command_is_done_when_it_exits_whatever_it_left_running(tmp_path):
    run("sh", "-c", 'sleep 100 & echo $! > "$0"', tmp_path / "pid")
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)


def test_a_missing_command_is_named(tmp_path):
    with pytest.raises(receivers.NotSentError, match=f"cannot run {tmp_path}/absent: No such file"):
        run(tmp_path / "absent")
