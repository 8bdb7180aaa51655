"""Zeroconf, with real multicast. Each test has a network of its own, so nothing leaves the machine."""

import json
import os
import subprocess

import pytest

from tests.support.box import python, until

pytestmark = [pytest.mark.long, pytest.mark.skipif(os.geteuid() != 0, reason="only root can set this up")]

BROWSE = """
import json, signal, zeroconf

def tell(zeroconf, service_type, name, state_change):
    info = state_change.name != "Removed" and zeroconf.get_service_info(service_type, name)
    print(json.dumps(info and [info.parsed_addresses(), info.port, info.decoded_properties]), flush=True)

zeroconf.ServiceBrowser(zeroconf.Zeroconf(), "_hostd._tcp.local.", [tell])
signal.pause()
"""


@pytest.fixture
def on_lan(box):
    """The prefix that runs a command on a LAN at 192.0.2.1, beside a bridge like Docker's."""
    script = """
        ip link add eth0 type veth peer name docker0
        ip address add 172.17.0.1/16 dev docker0
        ip address add 192.0.2.1/24 dev eth0
        for link in lo eth0 docker0; do ip link set $link up; done
        echo; exec sleep 600
    """
    holder = box.spawn(["unshare", "--net", "sh", "-ec", script], stdout=subprocess.PIPE)
    assert holder.stdout.readline()
    return ["nsenter", "--net", "--target", str(holder.pid)]


def test_a_box_on_the_lan_is_announced_once_its_network_is_up_and_until_it_stops(box, on_lan):
    status = box.start(listen="0.0.0.0:7411", prefix=on_lan).client.status()
    subprocess.run([*on_lan, "ip", "route", "add", "default", "dev", "eth0"], check=True)
    until(lambda: "announced on the LAN" in box.daemon_log())
    heard = map(json.loads, box.spawn([*on_lan, *python(BROWSE)], stdout=subprocess.PIPE).stdout)
    assert next(heard) == [["192.0.2.1"], 7411, {"id": status["id"], "name": status["name"]}]
    box.daemon.terminate()
    assert False in heard
    assert box.daemon.wait() == 0


@pytest.mark.parametrize(("listen", "is_announced"), [("localhost:7411", False), ("off", False), ("192.0.2.1:7", True)])
def test_only_a_box_that_listens_beyond_loopback_loads_zeroconf(box, on_lan, listen, is_announced):
    subprocess.run([*on_lan, "ip", "route", "add", "default", "dev", "eth0"], check=True)
    box.env["PYTHONPROFILEIMPORTTIME"] = "1"
    box.start(listen=listen, prefix=on_lan).client.status()
    assert ("zeroconf" in box.daemon_log()) == is_announced
