"""A workflow's first claim, from what it says of its own size."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostd.core.units import GIB
from hostd.servers.comfyui.estimate import estimate_bytes
from hostd.servers.comfyui.workflow import model_names, pixels, shape, steps, with_changes

GB = 10**9


def node(class_type="Custom", **inputs):
    return {"class_type": class_type, "inputs": inputs}


def video(width, height, length):
    return {"1": node("EmptyHunyuanLatentVideo", width=width, height=height, length=length, batch_size=1)}


@pytest.mark.parametrize(
    ("workflow", "weights_gb", "least_gb", "most_gb"),
    [(video(1920, 1056, 49), 35, 100, 120), (video(1280, 720, 81), 35, 65, 80), (video(1024, 1024, 1), 50, 60, 66)],
    ids=["HunyuanVideo", "Wan", "HiDream"],
)
def test_estimates_are_near_what_nvidia_reports(workflow, weights_gb, least_gb, most_gb):
    assert least_gb * GB <= estimate_bytes(workflow, weights_gb * GB, is_unified=False) <= most_gb * GB


def test_a_larger_or_longer_video_claims_more():
    sizes = [(832, 480, 81), (1280, 720, 81), (1920, 1080, 81), (1920, 1080, 121)]
    claims = [estimate_bytes(video(*size), 33 * GIB, is_unified=True) for size in sizes]
    assert claims == sorted(set(claims))


def test_a_model_with_smaller_latents_claims_less_for_the_same_video():
    nodes = ["EmptyLTXVLatentVideo", "Wan22ImageToVideoLatent", "EmptyHunyuanLatentVideo"]
    workflows = [{"1": node(each, width=1216, height=704, length=257)} for each in nodes]
    claims_gib = [round(estimate_bytes(each, 11 * GIB, is_unified=True) / GIB) for each in workflows]
    assert claims_gib == [33, 40, 87]


def test_only_unified_memory_holds_two_copies_while_loading():
    on_card, unified = (estimate_bytes(video(1024, 1024, 1), 20 * GIB, is_unified=each) for each in (False, True))
    assert on_card < 30 * GIB < 34.75 * GIB <= unified


@pytest.mark.parametrize(
    "sources",
    [
        {"w": node("PrimitiveInt", value=1280), "h": node("Int", Number="720")},
        {"w": node(width=1280, height=720), "h": node(resolution="1280 x 720 (16:9)")},
        {"w": node("GetImageSize", image=["r", 0]), "h": node(image=["r", 0]), "r": node(size="1280x720")},
        {
            "w": node(on_true=["a", 0], on_false=640),
            "a": node(value=1280),
            "h": node(value=["b", 0]),
            "b": node(int=720),
        },
        {"w": node(expression="round(a * 16 / 9)", a=["h", 0]), "h": node(expression="a*8", **{"values.a": 90})},
        {"w": node(megapixels=1280 * 720 / 2**20), "h": node(image=["w", 0])},
    ],
    ids=["primitives", "pickers", "measured", "switch", "arithmetic", "megapixels"],
)
def test_a_size_that_is_a_link_is_followed(sources):
    assert pixels(video(["w", 0], ["h", 1], 81) | sources) == 1280 * 720 * 21


def test_a_linked_length_counts_and_changes_the_shape():
    workflow = {"1": node("WanVideoEmptyEmbeds", width=100, height=100, num_frames=["n", 0]), "n": node(value=41)}
    assert pixels(workflow) == 100 * 100 * 11
    assert shape(with_changes(workflow, {"n.value": 81})) != shape(workflow)


@pytest.mark.parametrize(
    "source", [node("LoadImage", image="a.png"), node(value=["w", 0]), node(expression="9**9**9**9"), node(value=1e99)]
)
def test_a_link_that_cannot_be_followed_counts_as_a_usual_size(source):
    assert pixels(video(["w", 0], ["gone", 0], 1) | {"w": source}) == 1024 * 1024


def test_rounding_to_absurd_digits_does_not_hang():
    assert pixels(video(["w", 0], 512, 1) | {"w": node(expression="512 + round(1, 0 - 999999999)")}) == 512 * 512


def test_sdxls_size_hints_make_no_picture():
    assert pixels(video(512, 512, 1) | {"2": node("CLIPTextEncodeSDXL", width=4096, height=4096)}) == 512 * 512


def test_loras_in_a_stack_count_while_they_are_on():
    stack = {"1": node(lora_1={"on": True, "lora": "a.safetensors"}, lora_2={"on": False, "lora": "b.safetensors"})}
    stack["2"] = node(loras={"__value__": [{"name": "c.safetensors", "active": True}]})
    assert model_names(stack) == {"a.safetensors": "lora_name", "c.safetensors": "lora_name"}
    assert model_names(stack, nested=False) == {}


_IDS = st.sampled_from("abc")
_NAMES = st.sampled_from(["width", "height", "length", "steps", "value", "image", "expression", "megapixels", "a"])
_VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text("a1x*/( ", max_size=6) | st.tuples(_IDS, st.just(0)).map(list),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_NAMES, inner, max_size=2),
    max_leaves=3,
)


@given(st.dictionaries(_IDS, st.dictionaries(_NAMES, _VALUES).map(lambda inputs: node(**inputs)), min_size=1))
def test_any_workflow_gets_an_estimate(workflow):
    assert estimate_bytes(workflow, GIB, is_unified=True) > GIB
    assert steps(workflow) >= 1
    assert shape(workflow) == shape(dict(workflow))
