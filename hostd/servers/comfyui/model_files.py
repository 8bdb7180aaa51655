"""Where ComfyUI keeps the model files that a workflow names, and what they weigh."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from urllib.parse import quote

from hostd.servers.server import Server

# Where two folders have a file of the same name, the input decides. Custom nodes' inputs are looked for everywhere.
_FOLDERS = {
    "ckpt_name": ("checkpoints",),
    "unet_name": ("diffusion_models", "unet_gguf"),
    "clip_name": ("text_encoders", "clip_gguf", "clip_vision"),
    "vae_name": ("vae",),
    "lora_name": ("loras",),
    "control_net_name": ("controlnet",),
}


async def find_models(server: Server, inputs_by_name: Mapping[str, str]) -> dict[str, tuple[str, int]]:
    """Return each file's path, as ComfyUI sees it, and its size. Those that it does not have are left out."""
    if not inputs_by_name:
        return {}
    folders = {each["name"]: each["folders"] for each in await server.get("/experiment/models")}
    listings: dict[str, dict[str, tuple[str, int]]] = {}
    found = {}
    for name, input_name in inputs_by_name.items():
        likeliest = [each for each in _FOLDERS.get(input_name.rstrip("0123456789"), ()) if each in folders]
        for folder in (*likeliest, *folders):
            if folder not in listings:
                listings[folder] = {
                    file["name"]: (str(PurePosixPath(folders[folder][file["pathIndex"]], file["name"])), file["size"])
                    for file in await server.get(f"/experiment/models/{quote(folder, safe='')}")
                }
            if name in listings[folder]:
                found[name] = listings[folder][name]
                break
    return found
