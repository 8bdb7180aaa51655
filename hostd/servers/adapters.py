"""The kinds of server that hostd knows."""

from hostd.servers import llamacpp, vllm
from hostd.servers.comfyui import adapter as comfyui
from hostd.servers.ollama import adapter as ollama
from hostd.servers.protocol import Adapter

ADAPTERS: dict[str, Adapter] = {"vllm": vllm, "ollama": ollama, "llamacpp": llamacpp, "comfyui": comfyui}
