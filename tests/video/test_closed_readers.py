"""A program that reads frames from `hostd ffmpeg` and stops when it has enough, as moviepy does."""

import subprocess

import pytest

from tests.support.box import HOSTD

READER = [HOSTD, "ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc=s=320x180", "-f", "rawvideo", "-"]


def reading(box, command):
    reader = box.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert reader.stdout.read(1000)
    return reader


def as_moviepy_does(reader):
    reader.terminate()
    reader.stdout.close()
    reader.stderr.close()


@pytest.mark.long
def test_a_reader_that_its_caller_closes_is_cancelled_and_not_failed(box):
    as_moviepy_does(with_no_daemon := reading(box, READER))
    with_no_daemon.wait()
    box.start().job_in("finished")

    as_moviepy_does(terminated := reading(box, READER))
    closed, plain = reading(box, READER), reading(box, READER[1:])
    for each in (closed, plain):
        each.stdout.close()
    assert terminated.wait() != 0
    assert closed.wait() == plain.wait() != 0
    assert b"hostd" not in closed.stderr.read()
    endings = [(job["outcome"], job["detail"]) for job in map(box.client.wait, "123")]
    assert endings == [("cancelled", "its caller stopped reading")] * 3

    assert box.cli("ffmpeg", "-i", "missing.mp4", "-f", "rawvideo", "-").returncode != 0
    reading(box, [*READER, "-f", "rawvideo", "cut-short.raw"]).stdout.close()
    assert [box.outcome_of(job_id) for job_id in "45"] == ["failed", "failed"]
