"""What `hostd status` says of services and swaps."""

import io
import re
import time

import pytest
from rich.console import Console

from hostd.cli import drawing
from hostd.cli.service_words import service_cells, swap_line
from hostd.core.units import GIB
from tests.support.box import free_port
from tests.support.stand_ins import call

# A busy vLLM, in the fields that a 0.2.0 daemon sends.
OLD_VLLM = {
    "name": "chat",
    "state": "ready",
    "used_bytes": 80 * GIB,
    "share": 0.67,
    "share_bytes": 81 * GIB,
    "kv_cache_usage": 0.25,
    "requests_running": 2,
    "requests_waiting": 1,
    "failed": False,
    "lent": False,
    **dict.fromkeys(("goal", "reason", "gateway", "last_start")),
}
OLD_STATUS = {
    "memory": {"kind": "unified"},
    "jobs_running": 0,
    "jobs_queued": 0,
    "paused": False,
    **{key: [] for key in ("devices", "pools", "leases", "slots", "warnings")},
}
SWAP = {"at": 0, "service": "chat", "model": None, "cause": "idle", "made_room_for": None, "freed_bytes": 4 * GIB}


@pytest.fixture
def at_80_columns(monkeypatch):
    def draw(**status):
        screen = io.StringIO()
        monkeypatch.setattr(drawing, "_console", Console(file=screen, width=80, markup=False, highlight=False))
        drawing.print_status(OLD_STATUS | status)
        return screen.getvalue().splitlines()

    return draw


def cells(line):
    return re.split(r" {2,}", line)


def test_status_shows_each_models_use_and_a_swap_with_its_cause(box, paper):
    services = {name: paper.vllm(0.5, name).managed | {"on_demand": True} for name in ("chat", "coder")}
    gateway = box.start(gateway=f"127.0.0.1:{free_port()}", services=services).client.status()["gateway"]
    for model in ("chat", "chat", "coder"):
        assert call(f"{gateway}/v1/completions", {"model": model}).status == 200
    drawn = box.cli("status").stdout
    for line in (
        r"SERVICE +STATE +SIZE +START TIME +LAST USED +REQUESTS",
        r"chat +down \(on demand\) +6\d\.\d GiB +[\d.]+s +just now +2",
        r"coder +ready +6\d\.\d GiB +[\d.]+s +just now +1",
        r".*\d\d:\d\d  chat gave up 6\d\.\d GiB for a request to coder",
        f"gateway: {gateway}",
    ):
        assert re.search(f"^{line}$", drawn, re.MULTILINE), drawn


def test_an_old_daemons_vllm_keeps_its_figures_and_has_no_empty_column(at_80_columns):
    headings, row, _, details, *_ = at_80_columns(services=[OLD_VLLM])
    assert (cells(headings), cells(row)) == (["SERVICE", "STATE"], ["chat", "ready"])
    assert details == "chat: uses 80.0 GiB, share 81.0 GiB (0.67), KV cache 25%, 2 running, 1 waiting"


def test_a_long_name_is_folded_and_no_figure_is_cut(at_80_columns):
    service = OLD_VLLM | {"name": "z" * 60, "state": "down", "on_demand": True, "gateway": "http://127.0.0.1:8080"}
    service |= {"size_bytes": 100 * GIB, "last_start": {"ready_s": 610}, "requests": 123456}
    service |= {"last_used_at": time.time() - 7300, "aliases": ["gpt-4o", "\x1b[2J"], "models": ["a", "b"]}
    lines = at_80_columns(services=[service])
    assert cells(lines[1])[1:] == ["down (on demand)", "100.0 GiB", "10m10s", "2h ago", "123456"]
    assert max(map(len, lines)) <= 80
    assert "".join(lines).count("z") == 2 * 60  # in its row, and before its details
    assert r"also called gpt-4o or \x1b[2J, has loaded a and b" in " ".join(" ".join(lines).split())


def test_only_the_latest_swaps_are_listed(at_80_columns):
    lines = at_80_columns(services=[], swaps=[SWAP | {"service": f"s{number}"} for number in range(20)])
    assert re.findall(r"s(\d+) gave up", "\n".join(lines)) == ["15", "16", "17", "18", "19"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "gave up 4.0 GiB after sitting idle"),
        ({"cause": "job", "made_room_for": "job 3 (flux)"}, "gave up 4.0 GiB for job 3 (flux)"),
        ({"cause": "job"}, "gave up 4.0 GiB for a job"),
        ({"cause": "guard"}, "gave up 4.0 GiB because memory ran short"),
        ({"cause": "owner"}, "gave up 4.0 GiB on command"),
        ({"cause": "request", "model": "qwen", "made_room_for": "big"}, "unloaded qwen (4.0 GiB) for a request to big"),
    ],
)
def test_a_swap_in_words(fields, words):
    assert swap_line(SWAP | fields).endswith(f"  chat {words}")


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"goal": "asleep"}, "giving way"),
        ({"state": "down", "goal": "stopped"}, "down (stopped)"),
        ({"state": "down", "failed": True}, "down (failed)"),
        ({"state": "down", "goal": "up"}, "down (coming up)"),
        ({"state": "starting", "goal": "up"}, "starting"),
    ],
)
def test_the_state_of_a_service_on_demand_says_what_a_request_would_meet(fields, shown):
    assert service_cells(OLD_VLLM | {"on_demand": True} | fields, now=0)["STATE"] == shown
