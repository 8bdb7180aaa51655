"""llama-swap's config, as far as an import reads it. Other keys are kept as extras, to be reported."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

_MOST_MODELS = 1000

_Texts = Annotated[list[str], Field(max_length=_MOST_MODELS)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", alias_generator=to_camel, coerce_numbers_to_str=True)

    @property
    def unread_keys(self) -> list[str]:
        return list(self.model_extra or ())

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class SwapModel(Section):
    cmd: str
    cmd_stop: str = ""
    proxy: str = ""
    check_endpoint: str = "/health"
    use_model_name: str = ""
    ttl: str = "-1"  # text, since it may come from the environment. -1 stands for globalTTL.
    aliases: _Texts = []
    env: _Texts = []
    macros: dict[str, Any] = {}
    unlisted: bool = False
    filters: dict[str, Any] = {}


class Group(Section):
    members: _Texts = []
    persistent: bool = False
    swap: bool = True


class _RouterSettings(Section):
    groups: dict[str, Group] = {}


class _Router(Section):
    use: str = "group"
    settings: _RouterSettings = _RouterSettings()


class _Routing(Section):
    router: _Router = _Router()


class _Startup(Section):
    preload: _Texts = []


class _Hooks(Section):
    on_startup: _Startup = Field(default=_Startup(), alias="on_startup")


class SwapConfig(Section):
    # Each is checked later and by itself, so that a bad one spoils no other.
    models: dict[str, Any] = Field(default={}, max_length=_MOST_MODELS)
    macros: dict[str, Any] = {}
    global_ttl: str = Field(default="0", alias="globalTTL")
    health_check_timeout: str = ""
    start_port: int = 5800
    groups: dict[str, Group] = {}
    routing: _Routing = _Routing()
    hooks: _Hooks = _Hooks()

    def group_of(self, model: str) -> Group:
        router = self.routing.router
        groups = self.groups or (router.settings.groups if router.use != "matrix" else {})
        return next((each for each in groups.values() if model in each.members), Group())
