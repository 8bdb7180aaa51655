"""Against a vLLM or ComfyUI of your own. vLLM needs VLLM_SERVER_DEV_MODE=1, and is put to sleep for a moment."""

import random

from tests.support.box import until
from tests.support.stand_ins import call


def workflow(blurs=0):
    """No model is needed. The colour keeps ComfyUI from answering out of its cache."""
    size = {"width": 512, "height": 512, "batch_size": 1, "color": random.SystemRandom().randrange(2**24)}
    nodes = {"0": {"class_type": "EmptyImage", "inputs": size}}
    for number in range(blurs):
        nodes[str(number + 1)] = {
            "class_type": "ImageBlur",
            "inputs": {"image": [str(number), 0], "blur_radius": 31, "sigma": 1},
        }
    return nodes | {
        "save": {"class_type": "SaveImage", "inputs": {"images": [str(blurs), 0], "filename_prefix": "hostd"}}
    }


def test_vllm_sleeps_and_a_request_wakes_it(box, vllm_url):
    box.start(services={"chat": {"kind": "vllm", "url": vllm_url, "lend": {"by": "sleep"}, "gateway": "127.0.0.1:0"}})
    gateway = box.service_in("chat", "ready")["gateway"]
    for wake in (lambda: box.cli("service", "wake", "chat"), lambda: None):
        ran = box.cli("service", "sleep", "chat")
        assert call(vllm_url + "/is_sleeping").body == {"is_sleeping": True}, ran.stderr
        wake()
        asked = {"model": call(gateway + "/v1/models").body["data"][0]["id"], "prompt": "Hello", "max_tokens": 3}
        assert call(gateway + "/v1/completions", asked).body["choices"][0]["finish_reason"] == "length"
        assert box.service("chat")["detail"] is None
    assert call(gateway + "/sleep", {}).status == 403


def test_comfyui_makes_fails_and_cancels_images(box, comfyui_url):
    box.start(services={"images": {"kind": "comfyui", "url": comfyui_url, "gateway": "127.0.0.1:0"}})
    gateway = box.service_in("images", "ready")["gateway"]
    [output] = box.client.wait(box.client.image(workflow(), cwd=box.folder)["id"])["outputs"]
    assert (box.folder / output).read_bytes().startswith(b"\x89PNG")

    prompt_id = call(gateway + "/prompt", {"prompt": workflow()}).body["prompt_id"]
    assert box.client.wait("2")["outcome"] == "succeeded"
    assert call(f"{gateway}/history/{prompt_id}").body[prompt_id]["status"]["completed"]

    refused = box.client.image(workflow(), {"0.width": 0}, cwd=box.folder)
    assert "smaller than min" in box.client.wait(refused["id"])["detail"]

    slow = box.client.image(workflow(blurs=40), cwd=box.folder)["id"]
    until(lambda: box.client.job(slow)["progress"])
    box.client.cancel(slow)
    assert box.client.wait(slow)["outcome"] == "cancelled"
    assert call(comfyui_url + "/queue").body["queue_running"] == []
