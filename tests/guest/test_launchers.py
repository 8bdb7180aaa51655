"""Services launched as owners launch them."""

import yaml

from hostd.core.units import MIB
from tests.guest.guest import CONFIG, WORK

SIZE = {"memory": "550MiB", "start_peak": "1MiB", "on_demand": True}
ROOM_FOR_ONE = {"floor": "650MiB", "critical": "100MiB"}
COMPOSE = """
services:
  chat:
    image: box
    command: bash -c "true && vllm serve composed --gpu-memory-utilization ${SHARE:-0.25}"
    environment: {HOLD_MIB: 500}
    ports: ["127.0.0.1:8101:8000"]
"""


def unit(command):
    return f"[Service]\nEnvironment=SHARE=0.1\nExecStart={command}\n"


def start(guest, **services):
    guest.start(gateway="127.0.0.1:8080", memory=ROOM_FOR_ONE, stop_timeout="2s", services=services)


def ask(guest, name):
    """Return the model that answered, and check that its service alone is up, and is measured."""
    status, reply = guest.http("POST", "http://127.0.0.1:8080/v1/completions", {"model": name}, timeout_s=240)
    assert status == 200, reply
    guest.until(lambda: (guest.service(name)["used_bytes"] or 0) > 500 * MIB)
    services = {each["name"]: each["state"] for each in guest.status()["services"]}
    assert services == dict.fromkeys(services, "down") | {name: "ready"}
    assert guest.root("pgrep -cx -r R,S,D vllm") == "2"  # it and its engine. `sleep` reaps no zombie.
    return reply["model"]


def test_a_request_swaps_a_compose_service_for_a_docker_exec_one_and_back(guest):
    file = guest.write("compose.yaml", COMPOSE)
    guest.owner("docker create --name idle --env HOLD_MIB=500 --publish 127.0.0.1:8102:8102 box sleep infinity")
    entered = ["docker", "exec", "-it", "idle", "vllm", "serve", "entered", "--port", "8102"]
    start(guest, a=SIZE | {"compose": {"file": file, "service": "chat"}}, b=SIZE | {"command": entered})
    assert [ask(guest, name) for name in "aba"] == ["composed", "entered", "composed"]
    assert [each["name"] for each in guest.status()["services"]] == ["a", "b"]
    assert guest.service("a")["url"] == "http://127.0.0.1:8101"


def test_requests_swap_a_docker_run_a_launchers_scripts_a_unit_and_podman(guest):
    serve = "--env HOLD_MIB=500 box vllm serve"
    up = "docker run -d --rm --name pair --network host -e HOLD_MIB=500 box sleep infinity\n"
    up += "docker exec -d pair vllm serve scripted --port 8103"
    guest.add_unit("chat.service", unit(f"docker run --rm --name chat -p 8104:8000 {serve} united"), "user")
    start(
        guest,
        a=SIZE | {"command": f"docker run -dit --rm --name made -p 127.0.0.1:{{{{port}}}}:8000 {serve} run".split()},
        b=SIZE | {"start_command": ["sh", "-ec", up], "stop_command": ["docker", "stop", "-t1", "pair"]},
        c=SIZE | {"kind": "vllm", "url": "http://127.0.0.1:8104", "unit": "chat", "unit_scope": "user"},
        d=SIZE | {"command": f"podman run --rm --network host {serve} podded --port {{{{port}}}}".split()},
    )
    assert [ask(guest, name) for name in "dabc"] == ["podded", "run", "scripted", "united"]


def test_setup_finds_each_launch_keeps_its_name_and_lends_only_what_comes_back(guest):
    guest.write("compose.yaml", COMPOSE.replace("500", "20"))
    guest.add_unit("chat.service", unit("vllm serve united --port 8104 --gpu-memory-utilization ${SHARE}"))
    guest.start()
    guest.owner("docker run -d --name idle --network host box sleep infinity")
    guest.owner("docker exec -d idle vllm serve entered --port 8102 --gpu-memory-utilization 0.1")
    guest.owner("docker compose up -d; sudo systemctl start chat")
    shown = guest.until(
        lambda: len(ready := [each for each in guest.status()["services"] if each["state"] == "ready"]) == 3 and ready
    )
    names = {int(each["url"].rpartition(":")[2]): each["name"] for each in shown}

    said = guest.login("hostd setup --yes --gateway --lend", timeout_s=400)
    services = yaml.safe_load(guest.owner(f"cat {CONFIG}"))["services"]
    entered, composed, united = (services[names[port]] for port in (8102, 8101, 8104))
    assert f"{names[8102]} cannot lend its memory: its container's own command did not start it" in said
    assert ("lend" in entered, composed["lend"], united["lend"]) == (False, {"by": "stop"}, {"by": "stop"})
    assert composed["compose"] == {"file": [f"{WORK}/compose.yaml"], "service": "chat", "project": "work"}
    assert (united["unit"], united["unit_scope"]) == ("chat.service", "system")

    guest.api("POST", f"/v1/services/{names[8102]}/stop")
    assert "would not come back" in guest.service_in(names[8102], "ready", failed=True)["detail"]

    # setup's polkit rule lets the daemon do this, and the unit's command is read afresh.
    guest.api("POST", f"/v1/services/{names[8104]}/stop")
    guest.service_in(names[8104], "down", changing=False)
    guest.add_unit(
        "chat.service", unit("vllm serve united --port 8104 --gpu-memory-utilization ${SHARE}").replace("0.1", "0.99")
    )
    guest.api("POST", f"/v1/services/{names[8104]}/start")
    guest.until(lambda: guest.service(names[8104])["share_bytes"] > 1800 * MIB)
    assert not guest.succeeds("systemctl is-active chat")
