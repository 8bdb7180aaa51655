"""Image jobs against a stand-in that replays a real ComfyUI. tests/model_servers has one for a real ComfyUI's URL."""

import json
import signal
import subprocess

import pytest

from hostd.core.units import GIB
from tests.support.box import HOSTD, until
from tests.support.stand_ins import StandIn, call

pytestmark = pytest.mark.long

WORKFLOW = {
    "1": {"class_type": "EmptyImage", "inputs": {"width": 64, "height": 64, "batch_size": 1, "color": 0}},
    "2": {"class_type": "SaveImage", "inputs": {"images": ["1", 0], "filename_prefix": "t"}},
}
WITH_MODEL = WORKFLOW | {"3": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": "big.ckpt"}}}


@pytest.fixture
def images(box, card):
    images = StandIn.comfyui(box)
    (box.folder / "fox.json").write_text(json.dumps(WORKFLOW))
    (images.folder / "checkpoints").mkdir()
    with (images.folder / "checkpoints/big.ckpt").open("wb") as model:
        model.truncate(12 * GIB)  # sparse; the stand-in takes its size for what it holds
    return images


def start(box, images, lend=None, **others):
    images.start_by_hand()
    box.start(services={"images": images.watched | {"gateway": "127.0.0.1:0", "lend": lend}, **others})
    box.service_in("images", "ready")


def test_an_image_is_made_with_its_changes_and_replaces_no_file(box, images):
    start(box, images)
    made = [box.cli("image", "fox.json", "--set", "1.color=7", "--set", "2.filename_prefix=1").stdout for _ in range(2)]
    assert made == [f"{box.folder / name}\n" for name in ("t_00001_.png", "t_00001_-2.png")]
    assert (box.folder / "t_00001_.png").read_text() == "pixels of t_00001_.png"
    sent = json.loads((images.folder / "last prompt").read_text())["prompt"]
    assert (sent["1"]["inputs"]["color"], sent["2"]["inputs"]["filename_prefix"]) == (7, "1")
    assert box.client.status()["warnings"] == []

    images.set("fails")
    for arguments, cause in [
        ((), "node 3 (ImageToMask) failed: IndexError"),
        (("--set", "1.width=0"), "Value 0 smaller than min of 1"),
        (("--set", "1.colour=1"), "did you mean 1.color"),
    ]:
        ran = box.cli("image", "fox.json", *arguments)
        assert (ran.returncode, cause in ran.stderr) == (1, True), ran.stderr


def test_a_cancel_touches_only_its_own_prompt(box, images):
    start(box, images)
    images.set("hold draw")
    call(images.url + "/prompt", {"prompt": WORKFLOW})
    job = box.client.image(WORKFLOW, cwd=box.folder)["id"]
    until(lambda: call(images.url + "/queue").body["queue_pending"])
    box.cli("cancel", job)
    assert [len(each) for each in call(images.url + "/queue").body.values()] == [1, 0]
    assert "interrupt" not in images.journal()

    call(images.url + "/interrupt", {})
    caller = box.spawn([HOSTD, "image", "fox.json"], stderr=subprocess.PIPE)
    until(lambda: box.jobs()[0]["progress"])
    caller.send_signal(signal.SIGINT)
    assert b"cancelled" in caller.communicate()[1]
    assert call(images.url + "/queue").body["queue_running"] == []


def test_an_interrupted_image_starts_again(box, images):
    start(box, images)
    images.set("hold draw")
    job_id = box.client.image(WORKFLOW, cwd=box.folder, preemptible=True)["id"]
    until(lambda: call(images.url + "/queue").body["queue_running"])
    box.client.interrupt(job_id, "1h")
    box.job_in("queued", job_id)
    images.unset("hold draw")
    box.client.change(job_id, at="now", memory="2GiB")
    job = box.client.wait(job_id)
    assert (job["outcome"], len(job["outputs"]), job["gpu_memory_bytes"]) == ("succeeded", 1, 2 * GIB)


@pytest.mark.parametrize(("faults", "outcome"), [(["runs out"], "succeeded"), (["runs out", "always"], "failed")])
def test_after_running_out_of_memory_it_frees_and_tries_once_more_with_a_larger_claim(box, images, faults, outcome):
    start(box, images)
    images.set(*faults)
    job = box.client.wait(box.client.image(WORKFLOW, memory="2GiB", cwd=box.folder)["id"])
    assert (job["outcome"], job["gpu_memory_bytes"]) == (outcome, 3 * GIB)
    assert images.journal()[:3] == ["draw", "free", "draw"]
    assert images.journal().count("draw") == 2


def test_several_images_cost_chat_one_swap_and_comfyui_is_freed_before_it_wakes(box, images):
    chat = StandIn.vllm(box)
    lend = {"by": "sleep", "after_idle": "0s", "linger": "1s"}
    start(box, images, chat=chat.managed | {"autostart": True, "lend": lend})
    box.service_in("chat", "ready", changing=False)
    jobs = [box.client.image(WITH_MODEL, {"1.color": color}, cwd=box.folder) for color in range(3)]
    assert 12 * GIB < jobs[0]["gpu_memory_bytes"] < 16 * GIB
    # The later ones fit only because what ComfyUI holds already is not claimed again.
    ended = [box.client.wait(job["id"]) for job in jobs]
    assert [job["outcome"] for job in ended] == ["succeeded"] * 3
    box.service_in("chat", "ready", goal=None)
    assert images.journal() == ["draw"] * 3 + ["free"]
    assert sum(step.startswith("sleep") for step in chat.journal()) == 1

    box.client.pause()
    assert "earlier peak" in box.client.image(WITH_MODEL, cwd=box.folder)["claim_basis"]
    (box.folder / "typo.json").write_text(json.dumps(WITH_MODEL).replace("big.", "bug."))
    assert "lists no model named 'bug.ckpt'" in box.cli("image", "typo.json").stderr


def test_prompts_from_its_own_page_are_admitted_as_jobs(box, images):
    start(box, images)
    gateway, page = images.gateway, {"client_id": "page", "extra_data": {"api_key_comfy_org": "secret"}}
    reply = call(gateway + "/api/prompt", {"prompt": WORKFLOW, **page}).body
    assert box.client.wait("1")["outputs"] == ["t_00001_.png"]
    assert page.items() <= json.loads((images.folder / "last prompt").read_text()).items()
    assert call(f"{gateway}/history/{reply['prompt_id']}").body
    assert b"secret" not in b"".join(file.read_bytes() for file in box.state.glob("hostd.db*"))

    invalid = call(gateway + "/prompt", {"prompt": WORKFLOW | {"1": {"class_type": "x", "inputs": {"width": 0}}}})
    assert (invalid.status, list(invalid.body["node_errors"])) == (400, ["1"])

    box.client.pause()
    held = [call(gateway + "/prompt", {"prompt": WORKFLOW}).body["prompt_id"] for _ in range(3)]
    assert [each[1] for each in call(gateway + "/api/queue").body["queue_pending"]] == held
    assert call(gateway + "/queue", {"delete": held[:1]}).status == 200
    assert call(f"{gateway}/api/jobs/{held[1]}/cancel", {}).body == {"cancelled": True}
    box.client.resume()
    assert [box.client.wait(job)["outcome"] for job in "345"] == ["cancelled", "cancelled", "succeeded"]


@pytest.mark.parametrize("lend", [None, {"by": "sleep", "after_idle": "0s"}])
def test_an_earlier_jobs_model_is_freed_for_another_model_and_for_a_start(box, images, lend):
    with (images.folder / "checkpoints/other.ckpt").open("wb") as model:
        model.truncate(12 * GIB)
    chat = StandIn.vllm(box)
    start(box, images, lend, chat=chat.managed)
    for name in ("big.ckpt", "other.ckpt"):
        job = box.client.image(WITH_MODEL, {"3.ckpt_name": name}, cwd=box.folder)
        assert box.client.wait(job["id"])["outcome"] == "succeeded"
    assert box.cli("service", "start", "chat").returncode == 0
    assert images.journal() == ["draw", "free", "draw", "free"]
