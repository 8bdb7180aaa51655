"""The socket, or the whole state folder, is deleted under a running daemon."""

import shutil
import signal
from contextlib import suppress

import pytest

from hostd import DaemonUnreachableError
from tests.support.box import until


def answers(box):
    with suppress(DaemonUnreachableError):
        return box.client.status()
    return None


@pytest.mark.long
def test_the_daemon_puts_back_what_is_deleted_and_lets_no_second_one_in(box, paper):
    box.start()
    running = box.submit(["sh", "-c", "touch begun; until [ -e go ]; do sleep 0.02; done; exit 3"], memory="70GiB")
    until((box.folder / "begun").exists)  # so its wrapper has read what is about to be deleted
    queued = box.submit(["true"], memory="70GiB")
    (box.state / "hostd.sock").unlink()
    until(lambda: answers(box))
    assert (box.state / "hostd.sock").stat().st_mode & 0o777 == 0o600

    for lose in (shutil.rmtree, lambda folder: folder.rename(box.folder / "moved")):
        box.daemon.send_signal(signal.SIGSTOP)  # or it would have put its lock back before the second one looks
        lose(box.state)
        second = box.cli("serve", "--config", "config.yaml", timeout=30)
        box.daemon.send_signal(signal.SIGCONT)
        assert (second.returncode, "already serving" in second.stderr) == (1, True)
        assert "state_folder" in [each["code"] for each in until(lambda: answers(box))["warnings"]]
    assert (box.state.stat().st_mode & 0o777, (box.state / "hostd.db").stat().st_mode & 0o777) == (0o700, 0o600)

    later = box.submit(["true"], memory="70GiB")
    box.kill_daemon()
    box.restart()
    assert [box.client.job(each)["state"] for each in (running, queued, later)] == ["running", "queued", "queued"]
    (box.folder / "go").touch()
    assert [box.client.wait(each)["exit_code"] for each in (running, queued, later)] == [3, 0, 0]


@pytest.mark.long
def test_a_database_that_is_put_in_the_place_of_the_open_one_is_kept(box):
    job = box.start().submit(["true"])
    (box.folder / "other").write_text("a backup")
    (box.folder / "other").replace(box.state / "hostd.db")
    until(lambda: "hostd wrote it again" in box.daemon_log())
    box.kill_daemon()
    assert (box.restart().outcome_of(job), (box.state / "hostd.db.replaced").read_text()) == ("succeeded", "a backup")
