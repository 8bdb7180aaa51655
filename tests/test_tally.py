"""The stand-ins' declared memory, on which the guard's tests and benchmarks rest."""

import os
import subprocess

from tests.support.tally import held_by_pid


def test_an_ended_program_leaves_no_memory_to_the_next_owner_of_its_pid(tmp_path):
    with subprocess.Popen(["true"]) as ended:
        pass
    for pid in (ended.pid, os.getpid()):
        (tmp_path / str(pid)).write_text("7")
    assert held_by_pid(tmp_path) == {str(os.getpid()): 7}
    assert not (tmp_path / str(ended.pid)).exists()
