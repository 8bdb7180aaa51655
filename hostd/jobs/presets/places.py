"""Where in a job each type of parameter may stand.

Whoever holds a token chooses the values, so a value must never become a path, URL, filter, option or shell text.
A place is closed unless a rule here opens it, which keeps new kinds and fields safe:

- A choice is the owner's own text, and may stand anywhere but in a shell's script.
- A number or boolean may stand in a field that refuses text, or be a whole argument, variable or image input.
- Free text may stand only where hostd knows that it is shown, or drawn.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

from hostd.config.parameters import ParameterConfig
from hostd.jobs.presets.template import Use

_SHELLS = {"sh", "ash", "bash", "csh", "dash", "fish", "ksh", "su", "tcsh", "zsh"}
_SCRIPT_OPTION = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*|--command(=.*)?", re.DOTALL)
_LONG_OPTION = re.compile(r"--[\w.-]+=")
_PROMPT_INPUT = re.compile(r"text|prompt|caption|positive|negative|lyrics|tags|clip_[lg]$|t5xxl")
_FILE_INPUT = re.compile(r"file|path|url|dir$|folder|directory|name|encoder|^(image|video|audio)$")
_MAKE_IT_A_CHOICE = "give the parameter 'choices'"


def variable_for(name: str) -> str:
    return f"HOSTD_PARAM_{name.upper()}"


def objection(
    use: Use, parameter: ParameterConfig, job: Mapping[str, Any], refuses_text: Callable[[Use], bool]
) -> str | None:
    """Say why a parameter may not stand here, and what to do, if it may not."""
    field, variable = use.key[0], f'"${variable_for(use.name)}"'
    if field == "command" and _is_script(job["command"], use):
        return f"would become shell text; write {variable} there, with those quotes"
    if parameter.type == "choice" or _is_shown(use):
        return None
    if parameter.type != "text" and (_is_whole_value(use) or refuses_text(use)):
        may_be_negative = parameter.type != "boolean" and (parameter.minimum is None or parameter.minimum < 0)
        is_option = may_be_negative and field == "command" and not use.before
        return "would be an option if it were negative; give the parameter 'minimum: 0'" if is_option else None
    fix = f"{_MAKE_IT_A_CHOICE}, or read {variable} in a script" if field in ("command", "env") else _MAKE_IT_A_CHOICE
    return f"could become a path, URL, filter or option here, of a caller's choosing; {fix}"


def _is_script(command: object, use: Use) -> bool:
    """Whether this word is the one that a shell in the command would run, as with `sh -c` or `bash -euc`."""
    if not isinstance(command, list) or len(use.key) != 2:
        return False
    has_shell = expects_script = False
    for word in map(str, command[: int(use.key[1])]):
        has_shell = has_shell or PurePath(word).name in _SHELLS
        if has_shell and _SCRIPT_OPTION.fullmatch(word):
            expects_script = True
        elif expects_script and not word.startswith("-"):
            return False  # the rest are the script's arguments
    return expects_script or (has_shell and use.before.startswith("--command="))


def _is_shown(use: Use) -> bool:
    match use.key:
        case ("name",) | ("spec", "scenes", _, "caption"):
            return True
        case ("set", target):
            return bool(_PROMPT_INPUT.search(_input_name(target))) and not _FILE_INPUT.search(_input_name(target))
    return False


def _is_whole_value(use: Use) -> bool:
    if use.after:
        return False
    match use.key:
        case ("command", position):
            return position != "0" and (not use.before or bool(_LONG_OPTION.fullmatch(use.before)))
        case ("env", _):
            return not use.before
        case ("set", target):
            return not use.before and not _FILE_INPUT.search(_input_name(target))
    return False


def _input_name(target: str) -> str:
    return target.rpartition(".")[2].lower()
