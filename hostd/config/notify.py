"""The config's `notify`. A URL is a password, so no error here quotes one."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationInfo, model_validator

from hostd._validation import Model, Text

_MOST_URLS = 10  # each is sent to by a process of its own, all at once


def _url(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9]{0,31}://\S*", url.get_secret_value()):
        raise ValueError("is not a URL; write it like ntfy://HOST/TOPIC, with no spaces")
    return url


def _words(command: object) -> object:
    if isinstance(command, str):
        raise ValueError("should be a list of words, such as [./tell-me.sh]; no shell reads it")
    return command


def _from_config_folder(command: list[str], info: ValidationInfo) -> list[str]:
    if not command or "/" not in command[0]:
        return command
    folder = (info.context or {}).get("folder", Path.cwd())
    try:
        return [str(folder / Path(command[0]).expanduser()), *command[1:]]
    except RuntimeError:
        raise ValueError("begins with the home of a user who does not exist; check the name after ~") from None


_ONE_OR_MANY = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


class NotifyConfig(Model):
    urls: Annotated[list[Annotated[SecretStr, AfterValidator(_url)]], _ONE_OR_MANY] = Field(
        default_factory=list, max_length=_MOST_URLS
    )
    command: Annotated[list[Text], BeforeValidator(_words), AfterValidator(_from_config_folder)] = Field(
        default_factory=list, repr=False
    )

    @model_validator(mode="before")
    @classmethod
    def _no_url_as_key(cls, given: Any) -> Any:
        """The error for an unknown key would quote it."""
        if isinstance(given, str | list) or (isinstance(given, dict) and any("/" in str(key) for key in given)):
            raise ValueError("should hold 'urls' or 'command', as in 'urls: [ntfy://HOST/TOPIC]'")
        return given
