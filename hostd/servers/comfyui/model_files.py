"""Where ComfyUI keeps the model files that a workflow names, and what they weigh."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote

from hostd.errors import ConflictError, InvalidRequestError
from hostd.jobs.kind import Context
from hostd.servers.comfyui.adapter import ADAPTER
from hostd.servers.server import Server, ServiceError, expecting_json

# Where two folders have a file of the same name, the input decides. Custom nodes' inputs are looked for everywhere.
_FOLDERS = {
    "ckpt_name": ("checkpoints",),
    "unet_name": ("diffusion_models", "unet_gguf"),
    "clip_name": ("text_encoders", "clip_gguf", "clip_vision"),
    "vae_name": ("vae",),
    "lora_name": ("loras",),
    "control_net_name": ("controlnet",),
}


@dataclass(frozen=True)
class Installation:
    """One ComfyUI, and what it has of a workflow's models."""

    name: str
    url: str
    api_key: str | None
    cards: tuple[int, ...]
    model_bytes: dict[str, int]
    readable_files: list[str]


async def find_installation(service: str | None, inputs_by_name: Mapping[str, str], context: Context) -> Installation:
    service = _chosen(service, [name for name, each in context.config.services.items() if each.kind == ADAPTER.kind])
    backend = await context.backends.reach(service, must_answer=bool(inputs_by_name))  # only it knows its models
    try:
        with expecting_json():
            models = await _find_models(backend.server, inputs_by_name)
        api_key = backend.server.api_key()
    except ServiceError as error:
        raise ConflictError(f"cannot ask {service} about its models: {error}") from None
    sizes = {name: size for name, (_, size) in models.items()}
    readable = await backend.readable([path for path, _ in models.values()])
    return Installation(service, backend.server.url, api_key, backend.cards, sizes, readable)


def _chosen(service: str | None, configured: list[str]) -> str:
    if service in configured or (service is None and len(configured) == 1):
        return service or configured[0]
    if not configured:
        example = "images: {kind: comfyui, url: 'http://127.0.0.1:8188'}"
        raise InvalidRequestError(f"the config names no ComfyUI; add {example} under services, and run 'hostd reload'")
    raise InvalidRequestError(f"service: should be one of {', '.join(configured)}")


async def _find_models(server: Server, inputs_by_name: Mapping[str, str]) -> dict[str, tuple[str, int]]:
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
