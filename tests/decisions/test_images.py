"""Image jobs in the one queue, on a 24 GiB card."""

import re

import pytest

from hostd.core.units import GIB
from tests.support.box import until, until_exists
from tests.support.paper import holding
from tests.support.stand_ins import StandIn, call

WORKFLOW = {
    "1": {"class_type": "EmptyImage", "inputs": {"width": 64, "height": 64, "batch_size": 1, "color": 0}},
    "2": {"class_type": "SaveImage", "inputs": {"images": ["1", 0], "filename_prefix": "t"}},
}
WITH_MODEL = WORKFLOW | {"3": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": "big.ckpt"}}}


@pytest.fixture
def images(box, paper):
    paper.be_a_card()
    images = StandIn.comfyui(box)
    (images.folder / "checkpoints").mkdir()
    with (images.folder / "checkpoints/big.ckpt").open("wb") as model:
        model.truncate(12 * GIB)  # sparse; the stand-in takes its size for what it holds
    return images


def start(box, images, lend=None):
    images.start_by_hand()
    box.start(services={"images": images.watched | {"lend": lend}})
    box.service_in("images", "ready")


def test_a_command_borrows_comfyuis_memory_although_an_image_waits_to_follow_it(box, images):
    start(box, images, lend={"by": "sleep", "after_idle": "0s", "linger": "0s", "hours": "00:00-24:00"})
    call(images.url + "/prompt", {"prompt": WITH_MODEL})
    until(lambda: box.service("images")["used_bytes"] >= 12 * GIB)
    command = {"command": holding(19, ["true"]), "gpu_memory": "20GiB"}
    batch = box.client.batch([command], {"kind": "image", "workflow": WITH_MODEL}, cwd=box.folder, env=box.env)
    assert [box.outcome_of(job["id"]) for job in (*batch["units"], batch["assembly"])] == ["succeeded"] * 2
    assert images.journal()[:3] == ["draw", "free", "draw"]


def test_an_image_that_is_behind_another_for_comfyuis_slot_is_told_so_without_a_size(box, images):
    start(box, images)
    box.job_in("running", box.submit(until_exists(box.folder / "never"), gpu_memory="14GiB", estimate="10m"))
    large = box.client.image(WORKFLOW, memory="16GiB", cwd=box.folder)["id"]
    small = box.client.image(WORKFLOW, memory="1GiB", estimate="5h", cwd=box.folder)["id"]
    box.client.plan()
    reason = until(lambda: box.client.job(small)["reason"])
    assert (reason["code"], f"job {large}" in reason["message"]) == ("behind", True), reason
    assert "slot" in reason["message"]
    assert not re.search(r"\d ?[KMGT]?i?B\b", reason["message"])


def test_an_image_whose_service_has_left_the_config_says_so(box, images):
    start(box, images)
    box.client.pause()
    job = box.client.image(WORKFLOW, memory="1GiB", cwd=box.folder)["id"]
    box.kill_daemon()
    box.start().client.resume()
    assert until(lambda: box.client.job(job)["reason"])["message"] == "needs images, which is no longer in the config"


def test_on_a_gb10_a_first_claim_allows_for_loading_and_never_outgrows_the_box(box, paper):
    images = StandIn.comfyui(box)
    (images.folder / "checkpoints").mkdir()
    with (images.folder / "checkpoints/big.ckpt").open("wb") as model:
        model.truncate(20 * GIB)
    start(box, images)
    box.client.pause()
    film = {"4": {"class_type": "EmptyHunyuanLatentVideo", "inputs": {"width": 3840, "height": 2160, "length": 241}}}
    picture, video = (
        box.client.image(each, cwd=box.folder)["memory_bytes"] for each in (WITH_MODEL, WITH_MODEL | film)
    )
    assert picture == 35 * GIB
    assert 90 * GIB < video < box.memory()["total_bytes"] - box.memory()["floor_bytes"]


def test_a_sleep_waits_for_a_running_image_job(box, images):
    start(box, images, lend={"by": "sleep"})
    images.set("hold draw")
    job = box.client.image(WORKFLOW, memory="1GiB", cwd=box.folder)["id"]
    images.reach("draw")
    assert box.client.control("images", "sleep")["goal"] == "asleep"
    images.unset("hold draw")
    assert box.outcome_of(job) == "succeeded"
    box.service_in("images", "asleep", changing=False)
