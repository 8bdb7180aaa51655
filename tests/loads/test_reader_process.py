import json
import select
import socket
import subprocess
import sys


def test_the_reader_ends_quietly_when_the_daemon_dies_with_an_answer_unread(tmp_path):
    storage = json.dumps({"mounts": {}, "model_folders": []})
    command = [sys.executable, "-P", "-m", "hostd.models.reader", str(tmp_path), storage]
    daemons, readers = socket.socketpair()
    with daemons, readers, subprocess.Popen(command, stdin=readers, stdout=readers, stderr=subprocess.PIPE) as reader:
        with daemons:
            daemons.sendall(json.dumps([0, "evict", {"free_bytes": 0}]).encode() + b"\n")
            assert select.select([daemons], [], [], 30)[0]
        assert reader.communicate(timeout=30)[1] == b""
