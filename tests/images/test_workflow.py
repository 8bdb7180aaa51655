import json

import pytest

from hostd import InvalidRequestError
from hostd.servers.comfyui.workflow import model_names, pixels, read_workflow, shape, with_changes

FLUX = {
    "3": {"class_type": "KSampler", "inputs": {"seed": 1, "cfg": 3.5, "model": ["4", 0], "tiled": False}},
    "4": {"class_type": "UNETLoader", "inputs": {"unet_name": "flux/dev.safetensors"}},
    "5:1": {"class_type": "EmptyLatentImage", "inputs": {"width": 1024, "height": 512, "batch_size": 2}},
    "6": {"class_type": "CLIPTextEncode", "inputs": {"text": "a.bin"}, "_meta": {"title": "Prompt v1.2"}},
    "7": {"class_type": "CLIPTextEncode", "inputs": {"text": ""}, "_meta": {"title": "Twin"}},
    "8": {"class_type": "CLIPTextEncode", "inputs": {"text": ""}, "_meta": {"title": "Twin"}},
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("content", [FLUX, {"prompt": FLUX, "client_id": "x"}])
def test_a_workflow_reads_however_it_was_saved(tmp_path, content, encoding):
    (tmp_path / "w.json").write_text(json.dumps(content, indent=2), encoding=encoding, newline="\r\n")
    assert read_workflow(tmp_path / "w.json") == FLUX


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"nodes": [], "links": []}', r"editor's format.*Export \(API\)"),
        (b"\x89PNG\r\n", "is an image"),
        (b"{\n'a': 1}", r"w.json:2: is not JSON"),
        (b"", "is not JSON"),
        (b"[]", "holds no nodes"),
        (b'{"1": {"inputs": {}}}', "'1' is not a node"),
        (b"[" * 100_000, "is not UTF-8 JSON"),
        (b" " * 4_000_000, "over 3 MiB"),
    ],
    ids=range(8),
)
def test_a_file_that_is_no_api_workflow_is_explained(tmp_path, content, cause):
    (tmp_path / "w.json").write_bytes(content)
    with pytest.raises(InvalidRequestError, match=cause):
        read_workflow(tmp_path / "w.json")


def test_changes_take_the_type_of_what_they_replace():
    changes = {"3.seed": "42", "3.cfg": "4", "3.tiled": "True", "Prompt v1.2.text": "42", "5:1.width": 64}
    changed = with_changes(FLUX, changes)
    assert changed["3"]["inputs"] == {"seed": 42, "cfg": 4, "model": ["4", 0], "tiled": True}
    assert (changed["6"]["inputs"]["text"], changed["5:1"]["inputs"]["width"]) == ("42", 64)
    assert FLUX["3"]["inputs"]["seed"] == 1


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("3.seed", "many", "a number"),
        ("3.model", "1", "a link"),
        ("3.sed", "1", "3.seed"),
        ("Twin.text", "", "by its id"),
    ],
)
def test_a_change_that_cannot_be_meant_is_refused(key, value, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        with_changes(FLUX, {key: value})


def test_its_size_comes_from_its_models_and_pixels_and_not_from_its_words():
    assert (model_names(FLUX), pixels(FLUX)) == ({"flux/dev.safetensors": "unet_name"}, 1024 * 1024)
    assert shape(with_changes(FLUX, {"3.seed": 2, "6.text": "a fox"})) == shape(FLUX)
    assert shape(with_changes(FLUX, {"5:1.width": 2048})) != shape(FLUX)
