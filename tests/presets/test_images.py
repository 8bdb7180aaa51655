"""An image preset's `workflow` and `set`."""

import json

import pytest

from hostd.daemon.config_file import read_config
from hostd.errors import InvalidRequestError
from hostd.jobs.presets.preset import Preset
from hostd.servers.comfyui.job import ImageRequest

WORKFLOW = {"3": {"inputs": {"model": ["4", 0], "cfg": 7.5, "tiled": False}}}


def request_of(folder, text, **params):
    (folder / "w.json").write_text(json.dumps(WORKFLOW))
    (folder / "c.yaml").write_text(f"presets: {{p: {{kind: image, params: {{words: text, n: integer}}, {text}}}}}")
    preset = Preset("p", read_config(folder / "c.yaml").presets["p"], ImageRequest)
    return preset.request(preset.values_from({"words": "12", "n": "-1"} | params))


@pytest.mark.parametrize("workflow", ["w.json", json.dumps(WORKFLOW)])
def test_values_keep_their_types(tmp_path, workflow):
    inputs = "{6.text: '{{words}}', 7.text: 'a {{words}}', 3.seed: '{{n}}', 3.steps: 20, 9.label: '20'}"
    asked = request_of(tmp_path, f"workflow: {workflow}, set: {inputs}")
    assert asked.workflow == WORKFLOW
    assert asked.set == {"6.text": "12", "7.text": "a 12", "3.seed": -1, "3.steps": 20, "9.label": "20"}


@pytest.mark.parametrize("name", ["words", "n"])
@pytest.mark.parametrize("target", ["4.ckpt_name", "9.filename_prefix", "1.image", "2.text_encoder", "5.prompt_file"])
def test_an_input_that_names_a_file_takes_only_choices(tmp_path, target, name):
    with pytest.raises(InvalidRequestError, match="could become a path"):
        request_of(tmp_path, f"workflow: w.json, set: {{{target}: '{{{{{name}}}}}'}}")
