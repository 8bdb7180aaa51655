"""What `hostd setup` offers for the gateways and for lending."""

import socket
import sys

import pytest
import yaml

from hostd.config import load_config
from hostd.core.leases import ProcessId
from hostd.daemon.config_file import read_config
from hostd.machine.processes import Process, ProcessTable
from hostd.setup import offers, servers
from hostd.setup.draft import Draft

CHAT = {"kind": "vllm", "url": "http://127.0.0.1:8000"}
IMAGES = {"kind": "comfyui", "url": "http://127.0.0.1:8188"}
ON_DEMAND = {"command": ["llama-server", "-m", "a.gguf"], "on_demand": True}


@pytest.fixture
def running(monkeypatch):
    """The processes of the box, on which no port is in use."""
    processes = []
    monkeypatch.setattr(servers, "_processes", lambda: ProcessTable(processes))
    monkeypatch.setattr(offers.network, "listening_sockets", lambda *_: frozenset())
    return processes


@pytest.fixture
def set_up(tmp_path, running):
    def run(config, *flags):
        """Say yes to the offers with these flags. Return the config, and the settings of each question asked."""
        path, asked = tmp_path / "config.yaml", []
        path.write_text(yaml.safe_dump(config))
        draft = Draft.of(path)

        def is_wanted(offer):
            asked.extend(".".join(keys) for keys in offer.settings if offer.is_worth_asking and offer.flag != "lan")
            return offer.flag in flags

        taken = offers.offers_taken(draft.config, is_wanted)
        path.write_text(draft.text_with({keys: value for each in taken for keys, value in each.settings.items()}))
        return read_config(path), asked

    return run


def process(pid, parent_pid, *command):
    return Process(ProcessId("", pid, 0), parent_pid, tuple(map(str, command)))


def test_the_shared_gateway_is_offered_with_no_server_and_passes_over_a_services_port(set_up):
    assert set_up({}, "gateway")[0].gateway == ("127.0.0.1", 8080)
    config, _ = set_up({"services": {"chat": CHAT | {"url": "http://127.0.0.1:8080"}}}, "gateway", "gateways")
    assert (config.gateway.port, config.services["chat"].gateway.port) == (8081, 8082)


@pytest.mark.parametrize(
    ("top", "flags", "own"),
    [
        ({}, [], ["chat", "images"]),
        ({}, ["gateway"], ["images"]),
        ({"gateway": "127.0.0.1:9000"}, [], ["images"]),
    ],
)
def test_it_asks_about_a_servers_own_gateway_only_where_the_shared_one_does_not_serve(set_up, top, flags, own):
    _, asked = set_up(top | {"services": {"chat": CHAT, "images": IMAGES}}, *flags)
    assert [key.split(".")[1] for key in asked if key.endswith(".gateway")] == own
    assert ("gateway" in asked) == (not top)


def test_a_service_on_demand_can_have_its_own_gateway_and_needs_no_lending(set_up):
    config, _ = set_up({"services": {"coder": ON_DEMAND}}, "gateways", "lend")
    assert (config.gateway, config.services["coder"].gateway.port, config.services["coder"].lend) == (None, 8001, None)


@pytest.mark.parametrize("top", [{}, {"gateway": "127.0.0.1:9000"}])
def test_the_shared_gateway_takes_in_a_server_that_was_found(set_up, running, top):
    running.append(process(7, 1, "llama-server", "--port", 8005))
    config, _ = set_up(top, "gateway")
    assert config.services["llamacpp"].url == "http://127.0.0.1:8005"


def test_a_server_on_a_port_that_hostd_picked_is_not_added_again(set_up, running, monkeypatch, tmp_path):
    monkeypatch.setenv("HOSTD_STATE_DIR", str(tmp_path))
    running.append(process(6, 1, sys.executable, "-P", "-m", "hostd.runner", tmp_path / "services/coder"))
    running.append(process(7, 6, "llama-server", "--port", 20005))
    assert list(set_up({"services": {"coder": ON_DEMAND}}, "gateway")[0].services) == ["coder"]


def test_a_port_in_use_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert offers._free_port(port, ()) > port


@pytest.mark.parametrize(("flag", "is_open"), [("--gateway", True), ("--no-gateway", False), ("--gateways", False)])
def test_only_its_own_flag_opens_the_shared_gateway(box, flag, is_open):
    box.env.pop("SUDO_USER", None)
    assert box.cli("setup", "--yes", "--no-start", flag).returncode == 0
    assert bool(load_config(box.folder / "config/hostd/config.yaml").gateway) == is_open
