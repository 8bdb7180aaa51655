"""Services on demand behind one address, at an owner's sizes."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from hostd.core.units import GIB
from tests.support.box import until
from tests.support.paper import TOTAL_GIB, holding
from tests.support.stand_ins import StandIn, call

pytestmark = pytest.mark.long


def ask(box, name):
    answer = call(box.client.status()["gateway"] + "/v1/completions", {"model": name})
    assert answer.status == 200, answer.body
    return answer.body


def start_with(box, *engines, **others):
    services = {each.name: each.on_demand | {"memory": f"{each.env['SIZE_GIB']}GiB"} for each in engines}
    box.start(gateway="127.0.0.1:0", services=services | others)


def starts(*engines):
    return sum(each.journal().count("start") for each in engines)


def processes_of(engine):
    found = psutil.process_iter(["environ"])
    return [each for each in found if (each.info["environ"] or {}).get("STAND_IN") == str(engine.folder)]


def test_four_starts_serve_8_70_60_8_70(box, paper):
    fixed, *servers = (paper.vllm(gib / TOTAL_GIB, str(gib)) for gib in (10, 70, 60, 8))
    services = {each.name: each.on_demand for each in servers} | {"10": fixed.managed | {"autostart": True}}
    box.start(gateway="127.0.0.1:0", services=services)
    box.service_in("10", "ready")
    for name in ("8", "70", "60", "8", "70"):
        ask(box, name)
    assert (starts(*servers), starts(fixed)) == (4, 1)
    swaps = [(each["service"], each["cause"], each["made_room_for"]) for each in box.client.status()["swaps"]]
    assert swaps == [("70", "request", "60"), ("60", "request", "70")]
    assert box.service("60")["size_bytes"] == pytest.approx(60 * GIB, rel=0.01)


def test_six_busy_clients_on_two_models_take_turns(box, paper):
    def longest_wait_s(name):
        waits = []
        while (asked_at := time.monotonic()) < ends_at:
            assert ask(box, name)["model"] == f"org/{name}"
            waits.append(time.monotonic() - asked_at)
            time.sleep(0.1)
        return max(waits)

    engines = [StandIn.engine(box, name, 70, START_S=3) for name in "ab"]
    start_with(box, *engines)
    ends_at = time.monotonic() + 60
    with ThreadPoolExecutor(6) as pool:
        waits = list(pool.map(longest_wait_s, "aaabbb"))
    print(f"{starts(*engines)} starts, and the longest wait was {max(waits):.1f} s")
    assert 3 <= starts(*engines) <= 10
    assert max(waits) < 40


def test_one_of_unknown_size_first_starts_alone_and_then_goes_by_what_was_measured(box, paper):
    known, new = StandIn.engine(box, "known", 60), StandIn.engine(box, "new", 20)
    start_with(box, known, new=new.on_demand)
    for name in ("known", "new", "known"):
        ask(box, name)
    assert starts(known) == 2
    assert box.cli("service", "sleep", "new").returncode == 0
    ask(box, "new")
    assert (starts(known), box.service("known")["state"]) == (2, "ready")


def test_one_of_unknown_size_waits_for_a_large_job(box, paper):
    start_with(box, new=StandIn.engine(box, "new", 60).on_demand)
    box.job_in("running", box.submit(["sleep", "600"], memory="100GiB"))
    box.client.control("new", "start")
    box.service_waits("new", "needs_memory")


def test_a_measured_start_up_peak_and_size_raise_the_next_claim(box, paper):
    other, greedy = StandIn.engine(box, "other", 60), StandIn.engine(box, "greedy", 30, PEAK_GIB=70)
    start_with(box, other, greedy=greedy.on_demand | {"memory": "10GiB"})
    greedy.set("hold start")
    box.client.control("greedy", "start")
    until(lambda: (box.service("greedy")["used_bytes"] or 0) > 69 * GIB)
    greedy.unset("hold start")
    box.service_in("greedy", "ready", changing=False)
    assert box.cli("service", "sleep", "greedy").returncode == 0
    assert box.service("greedy")["size_bytes"] == pytest.approx(30 * GIB, rel=0.01)
    ask(box, "other")
    ask(box, "greedy")
    assert box.service("other")["state"] == "down"


def test_the_share_is_filled_in_from_the_declared_memory(box, paper):
    engine = StandIn.engine(box, "a", 70)
    entry = engine.on_demand | {"command": [*engine.on_demand["command"], "--share={{share}}"], "memory": "60GiB"}
    start_with(box, a=entry)
    for _ in range(2):  # the second time, it has been measured at 70 GiB
        assert ask(box, "a")["arguments"][-1] == "--share=0.494"
        assert box.cli("service", "sleep", "a").returncode == 0


def test_a_brief_job_takes_an_idle_models_memory_and_a_long_one_gets_it_as_a_loan(box, paper):
    engine = StandIn.engine(box, "a", 70)
    start_with(box, a=engine.on_demand | {"memory": "70GiB", "lend": {"after_idle": "1s"}})
    for estimate in ("10s", "2h"):
        ask(box, "a")
        assert box.outcome_of(box.submit(holding(60, ["true"]), memory="60GiB", estimate=estimate)) == "succeeded"
        assert box.service("a")["goal"] is None
    assert ([each["cause"] for each in box.client.status()["swaps"]], starts(engine)) == (["job", "job"], 2)


def test_a_lender_returns_once_its_borrower_has_been_idle_for_linger(box, paper):
    chat, borrower = StandIn.engine(box, "chat", 70), StandIn.engine(box, "a", 70)
    lend = {"by": "stop", "after_idle": "1s", "linger": "2s", "hours": "00:00-24:00"}
    start_with(box, borrower, chat=chat.managed | {"memory": "70GiB", "autostart": True, "lend": lend})
    box.service_in("chat", "ready")
    ends_at = time.monotonic() + 6
    while time.monotonic() < ends_at:
        ask(box, "a")
    assert (starts(chat), starts(borrower), box.service("chat")["lent"]) == (1, 1, True)
    box.service_in("chat", "ready", changing=False)
    assert box.service("a")["state"] == "down"


@pytest.mark.parametrize("step", ["draining", "stopping", "starting"])
def test_killing_the_daemon_during_a_swap_leaves_no_server_orphaned_or_started_twice(box, paper, step):
    old, new = StandIn.engine(box, "old", 70), StandIn.engine(box, "new", 70)
    start_with(box, old, new)
    ask(box, "old")
    with ThreadPoolExecutor() as pool:
        if step == "draining":
            old.set("hold answer")
            pool.submit(ask, box, "old")
            old.reach("answer", times=2)
        if step == "stopping":
            old.set("hold stop")
        new.set("hold start")
        pool.submit(ask, box, "new")
        if step == "draining":
            until(lambda: box.service("old")["goal"] == "asleep")
        elif step == "stopping":
            old.reach("stop")
        else:
            new.reach("start")
        box.kill_daemon()
    box.restart()
    for each in (*old.folder.glob("hold *"), *new.folder.glob("hold *")):
        each.unlink()
    assert ask(box, "new")["model"] == "org/new"
    assert (starts(old), starts(new), len(processes_of(old)), len(processes_of(new))) == (1, 1, 0, 1)


def test_killing_the_daemon_at_any_moment_of_a_swap_does_neither(box, paper):
    engines = [StandIn.engine(box, name, 70) for name in "ab"]
    start_with(box, *engines)
    ask(box, "b")
    for number in range(24):
        wanted, other = engines[number % 2], engines[1 - number % 2]
        with ThreadPoolExecutor() as pool:
            pool.submit(ask, box, wanted.name)
            time.sleep(0.025 * number)
            box.kill_daemon()
        box.restart()
        assert ask(box, wanted.name)["model"] == f"org/{wanted.name}"
        assert (starts(*engines), len(processes_of(wanted)), len(processes_of(other))) == (number + 2, 1, 0)
