"""Sizes that learn from overruns, retries and like commands."""

import sys
from dataclasses import fields, replace

import pytest

from hostd.core.claims import HOST, Claim, Rank
from hostd.core.jobs import Job, Peak, Work
from hostd.core.units import GIB, MIB
from hostd.jobs.kind import Context
from tests.support.box import until, until_exists
from tests.support.paper import holding
from tests.support.world import World

EATER = "import sys; data = b'x' * (int(sys.argv[1]) << 20); sys.exit(int(sys.argv[2]))"


def eat(box, size_mib, exit_code=0, memory=None):
    (box.folder / "eat.py").write_text(EATER)
    return box.client.wait(box.submit([sys.executable, "eat.py", str(size_mib), str(exit_code)], memory=memory))


@pytest.mark.parametrize(
    ("claim_gib", "peak_gib", "overrun_gib"),
    [((1, 0), (3, 0), 2), ((1, 20), (21, 0), 0), ((4, 10), (1, 12), 2), ((20, 0), (20.5, 0), 0), ((0, 0), (1, 0), 0)],
)
def test_an_overrun_is_counted_pool_by_pool(claim_gib, peak_gib, overrun_gib):
    claim, peak = ([int(each * GIB) for each in sizes] for sizes in (claim_gib, peak_gib))
    job = Job("1", "command", "x", Rank(5, 0), Work([], Claim(*claim), "", "/"), peak=Peak(*peak))
    assert job.overrun_bytes == overrun_gib * GIB


def test_an_overrun_is_shown_and_every_later_retry_claims_that_peak(box):
    first = eat(box.start(), 150, exit_code=3, memory="50MiB")
    assert first["overrun_bytes"] == first["peak_bytes"] - 50 * MIB
    assert "it overran its claim by" in box.cli("why", "1").stdout

    (box.folder / "eat.py").write_text("raise SystemExit(4)")  # it dies before it has allocated
    for _ in range(2):
        box.client.retry("1")
        job = box.client.wait("1")
        assert job["memory_bytes"] == first["peak_bytes"] + 64 * MIB
    assert [(each["exit_code"], each["memory_bytes"]) for each in job["earlier_attempts"]] == [
        (3, 50 * MIB),
        (4, job["memory_bytes"]),
    ]
    assert "failed with exit code 3: it overran" in box.cli("show", "1").stdout
    assert box.client.retry("1", memory="20MiB")["memory_bytes"] == 20 * MIB


def test_a_changed_argument_starts_from_the_like_commands_peak_unless_that_only_failed(box):
    eat(box.start(), 1, exit_code=1)
    first, second = eat(box, 150), eat(box, 140)
    assert first["claim_basis"] == "the default for a first run"
    assert second["memory_bytes"] == first["peak_bytes"] + 64 * MIB
    assert second["claim_basis"] == "the peak of a like command (job 2), plus a margin"


@pytest.mark.long
def test_a_models_estimate_says_that_it_is_for_inference_and_gives_way_to_a_like_commands_peak(box, paper):
    (box.folder / "model.bin").write_bytes(bytes(MIB))
    terms = {"model": box.folder / "model.bin", "memory": None, "gpu": True}
    box.start().submit([*holding(3, until_exists("go", "exit 1")), "--lr=1"], **terms)
    assert "for inference" in box.client.job("1")["claim_basis"]
    until(lambda: box.client.job("1")["overrun_bytes"] > 2 * GIB)
    (box.folder / "go").touch()
    box.client.wait("1")
    again = box.client.job(box.submit([*holding(3, until_exists("go", "exit 1")), "--lr=2"], **terms))
    assert again["memory_bytes"] == pytest.approx(3.75 * GIB, rel=0.02)


def retry_claim_bytes(ledger, peak_gib):
    context = Context(**dict.fromkeys(each.name for each in fields(Context)) | {"ledger": ledger})
    return context.covering(Work([], Claim(GIB), "given", "/"), Peak(peak_gib * GIB)).claim.memory_bytes


@pytest.mark.parametrize(("peak_gib", "claim_gib"), [(20, 25), (40, 40), (60, 75), (80, 80)])
def test_a_retry_has_no_margin_where_only_that_would_need_a_loan_or_never_fit(peak_gib, claim_gib):
    world = World(total_gib=100, floor=10, others=5)
    world.serve("chat", used=40)  # which leaves 45 beside it, and 85 without it
    assert retry_claim_bytes(world.ledger, peak_gib) == claim_gib * GIB


def test_a_retry_has_no_margin_while_free_memory_is_unknown():
    ledger = World(total_gib=100, floor=10, others=5).ledger
    unread = replace(ledger, pools={HOST: replace(ledger.pools[HOST], available_bytes=None)})
    assert retry_claim_bytes(unread, peak_gib=80) == 80 * GIB
