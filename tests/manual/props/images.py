import json
import sys

from hostd.core.units import GIB
from tests.support.models import write_sparse

WORKFLOW = {
    "1": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": "flux.safetensors"}},
    "3": {"class_type": "KSampler", "inputs": {"seed": 0, "steps": 20, "positive": ["6", 0], "latent_image": ["5", 0]}},
    "5": {"class_type": "EmptyLatentImage", "inputs": {"width": 1024, "height": 1024, "batch_size": 1}},
    "6": {"class_type": "CLIPTextEncode", "inputs": {"text": "", "clip": ["1", 1]}},
}


def prepare(reader):
    reader.write("ComfyUI/.venv/bin/python", f'#!/bin/sh\nexec {sys.executable} "$@"\n').chmod(0o755)
    (reader.home / "ComfyUI/main.py").symlink_to(f"{reader.box.env['STAND_IN_SOURCE']}/main.py")
    write_sparse(reader.box.folder / "checkpoints/flux.safetensors", 16 * GIB)
    reader.write("flux.json", json.dumps(WORKFLOW))

    write_sparse(reader.home / "models/flux/model.safetensors", 22 * GIB)
    reader.write("make.py", "print('saved fox.png')")
