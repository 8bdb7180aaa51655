"""The config's `services`."""

from typing import Annotated, Literal

from hostd._validation import ANY_CASE, ContainerName, Duration, Model, Size
from hostd.config.addresses import Url


class ServiceConfig(Model):
    kind: Annotated[Literal["vllm", "ollama", "llamacpp", "comfyui"], ANY_CASE]
    url: Url
    container: ContainerName | None = None
    memory: Size | None = None
    start_peak: Size | None = None
    start_timeout: Duration | None = None
