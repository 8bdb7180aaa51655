"""A GB10 whose vLLM has its usual share, which leaves less than the floor."""

import pytest

from hostd import NotAdmittedError
from tests.support.box import until, until_exists


def refusal_of_a_lease(box):
    with pytest.raises(NotAdmittedError) as refusal:
        box.client.acquire("lease", memory="64MiB")
    return str(refusal.value)


def test_small_jobs_run_beside_a_share_of_nine_tenths(box, paper):
    chat = paper.vllm(share=0.9)
    chat.start_by_hand()
    box.start(services={"chat": chat.watched})
    until(lambda: box.memory()["grantable_bytes"] == 0 and box.service("chat")["state"] == "ready")

    first = box.submit(until_exists(box.folder / "go"), memory="768MiB")
    assert box.cli("run", "--", "echo", "unsized").stdout == "unsized\n"
    second = box.submit(["true"], memory="512MiB")
    assert box.client.job(second)["reason"]["code"] == "floor_in_use"
    until(lambda: "stopping chat" in refusal_of_a_lease(box))  # a lease is answered even if NVML is too late to name it
    (box.folder / "go").touch()
    assert [box.client.wait(each)["outcome"] for each in (first, second)] == ["succeeded"] * 2
