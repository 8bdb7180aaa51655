"""A model on a real NFS mount, whose server is the guest itself."""

import json
import struct

import pytest

from hostd.core.units import MIB

SIZE_BYTES = 96 * MIB


@pytest.fixture
def model(guest):
    header = json.dumps({"w": {"dtype": "U8", "shape": [SIZE_BYTES], "data_offsets": [0, SIZE_BYTES]}})
    length = "".join(f"\\x{byte:02x}" for byte in struct.pack("<Q", len(header)))
    guest.root(f"""
        mkdir -p /srv/models /mnt/nas
        {{ printf '{length}%s' '{header}'; head -c {SIZE_BYTES} /dev/zero; }} >/srv/models/model.safetensors
        printf '[nfsd]\\ngrace-time=10\\nlease-time=10\\n' >/etc/nfs.conf
        echo '/srv/models 127.0.0.1(ro,no_subtree_check,fsid=0)' >/etc/exports
        systemctl start nfs-server
        mount -t nfs4 -o hard 127.0.0.1:/ /mnt/nas
    """)
    yield "/mnt/nas/model.safetensors"
    guest.root("iptables -F INPUT; umount -l /mnt/nas; systemctl stop nfs-server")


def test_a_model_is_read_ahead_and_a_dead_server_spoils_only_what_needs_it(guest, model):
    job = guest.start().submit(
        f"until [ $(fincore -bno RES {model}) -gt {SIZE_BYTES // 2} ]; do sleep 1; done", model=model
    )
    assert guest.outcome_of(job) == "succeeded"
    assert guest.job(job)["load"]["mount"] == "/mnt/nas"

    guest.root("iptables -I INPUT -p tcp --dport 2049 -j DROP")
    asked = {"kind": "command", "command": ["true"], "cwd": "/", "model": "/mnt/nas/other.safetensors"}
    status, refusal = guest.http("POST", "/v1/jobs", asked)
    assert (status >= 400, "does not answer" in str(refusal)) == (True, True), refusal
    assert guest.outcome_of(guest.submit(["true"])) == "succeeded"
