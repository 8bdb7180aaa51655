"""The kinds of server that hostd knows."""

from hostd.services import comfyui, llamacpp, ollama, vllm
from hostd.services.protocol import Adapter

ADAPTERS: dict[str, Adapter] = {"vllm": vllm, "ollama": ollama, "llamacpp": llamacpp, "comfyui": comfyui}
