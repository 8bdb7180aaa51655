"""Reading a command that asks an engine to start processes: `docker run`, `docker exec` and `docker compose`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

Verb = Literal["run", "exec", "compose up", "compose run", "compose exec"]

OOM_SCORE_ADJUSTMENT = 500  # as for any job

# The options that take no value. Knowing them is enough to tell where the options end.
_SHORT_SWITCHES = "ditPqDTV"
_SHORT_SWITCHES_OF_UP = "dVwy"
_LONG_SWITCHES = {
    *("detach", "interactive", "tty", "rm", "init", "privileged", "read-only", "publish-all", "quiet", "help"),
    *("sig-proxy", "no-healthcheck", "oom-kill-disable", "disable-content-trust", "use-api-socket"),
    *("debug", "tls", "tlsverify"),
    *("replace", "rmi", "env-host", "no-hosts", "remote", "tls-verify", "http-proxy", "read-only-tmpfs"),  # podman's
    *("compatibility", "dry-run", "all-resources", "verbose", "no-ansi"),  # compose's, before its verb
    *("build", "no-build", "no-deps", "no-TTY", "no-tty", "service-ports", "use-aliases", "remove-orphans"),
    *("wait", "force-recreate", "no-recreate", "always-recreate-deps", "quiet-pull", "quiet-build", "no-color"),
    *("abort-on-container-exit", "abort-on-container-failure", "no-log-prefix", "renew-anon-volumes", "timestamps"),
    *("attach-dependencies", "menu", "no-start", "watch", "yes"),
}
_PROGRAMS = ("docker", "podman", "docker-compose", "podman-compose")
_PREFIXES = ("sudo", "env", "nice", "ionice", "nohup", "time", "timeout", "stdbuf", "exec")


class Published(NamedTuple):
    """A port as `-p` gives it. Each part is text, since it may be a range or a blank."""

    host: str
    outside: str
    inside: str


@dataclass(frozen=True)
class EngineCall:
    command: tuple[str, ...]
    verb: Verb
    program_at: int
    options_start: int  # just after its verb
    options_end: int
    listed: tuple[tuple[str, str], ...]  # those options, in order
    services: tuple[str, ...] = ()  # that `compose up` names

    @property
    def engine(self) -> str:
        return PurePath(self.command[self.program_at]).name.removesuffix("-compose")

    @property
    def options(self) -> dict[str, str]:
        return dict(self.listed)

    @property
    def target(self) -> str:
        """The image that it runs, or the container that it enters."""
        return "".join(self._operands[:1])

    @property
    def inner(self) -> tuple[str, ...]:
        """What it runs in the container, less the image's own entrypoint."""
        entrypoint = filter(None, [self.options.get("entrypoint")])
        return *entrypoint, *self._operands[1:]

    @property
    def before_verb(self) -> tuple[str, ...]:
        """For compose, the words that name the project. Another verb can follow them."""
        return self.command[: self.options_start - 1]

    @property
    def is_detached(self) -> bool:
        return self.is_set("detach", "d", "wait")

    @property
    def volumes(self) -> dict[str, str]:
        """Its bind mounts: the host's paths by the container's."""
        pairs = [value.split(":")[:2] for value in self.values("v", "volume") if ":" in value]
        for mount in self.values("mount"):
            fields = dict(each.partition("=")[::2] for each in mount.split(","))
            target = fields.get("target") or fields.get("dst") or fields.get("destination", "")
            pairs.append([fields.get("source") or fields.get("src", ""), target])
        return {inside: outside for outside, inside in pairs if inside and outside.startswith(("/", ".", "~"))}

    @property
    def published(self) -> list[Published]:
        parts = (value.removesuffix("/tcp").rsplit(":", 2) for value in self.values("p", "publish"))
        return [Published("".join(each[:-2]).strip("[]"), *each[-2:]) for each in parts if len(each) > 1]

    @property
    def _operands(self) -> tuple[str, ...]:
        rest = self.command[self.options_end :]
        return rest[1:] if rest[:1] == ("--",) else rest

    @property
    def environment(self) -> dict[str, str]:
        return dict(each.partition("=")[::2] for each in self.values("e", "env") if "=" in each)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.listed if name in names]

    def is_set(self, *switches: str) -> bool:
        return self.values(*switches)[-1:] not in ([], ["false"])

    def id_file(self, cwd: str, ours: Path) -> Path:
        """Where the engine will write the id of the container that it runs."""
        return Path(cwd, self.options["cidfile"]) if "cidfile" in self.options else ours

    def with_tracking(self, id_file: Path, mark: str, card_environment: Mapping[str, str]) -> list[str]:
        """Return the command, such that what it starts can be found: by `id_file`, or else by `mark`, a NAME=value."""
        marking = {"exec": "--env", "compose exec": "--env", "compose run": "--label"}
        added = [marking[self.verb], mark] if self.verb in marking else []
        if self.verb == "run":
            for name, value in (("cidfile", id_file), ("oom-score-adj", OOM_SCORE_ADJUSTMENT)):
                added += [] if name in self.options else [f"--{name}", str(value)]
            if self.options.get("gpus") == "all":  # with any other choice, the container numbers its cards anew
                added += [word for name, value in card_environment.items() for word in ("--env", f"{name}={value}")]
        return [*self.command[: self.options_start], *added, *self.command[self.options_start :]]

    def with_variables(self, environment: Mapping[str, str]) -> "EngineCall":
        """Return it with these set inside the container. `compose up` passes on only what its file names."""
        added = [word for name, value in environment.items() for word in ("--env", f"{name}={value}")]
        command = [*self.command[: self.options_start], *added, *self.command[self.options_start :]]
        return self if self.verb == "compose up" else engine_call(command) or self

    def in_foreground(self) -> "EngineCall":
        """Return it attached, and with no need of a terminal. The last of two options wins."""
        added = ["--detach=false"] * self.is_detached + ["--tty=false"] * self.is_set("tty", "t")
        return engine_call([*self.command[: self.options_end], *added, *self.command[self.options_end :]]) or self


def engine_call(command: Sequence[str]) -> EngineCall | None:
    names = [PurePath(word).name for word in command]
    if not names or names[0] not in (*_PROGRAMS, *_PREFIXES):
        return None
    on_this_box = takewhile(lambda at: names[at] != "ssh", range(len(names)))
    calls = (_call_at(tuple(command), at) for at in on_this_box if names[at] in _PROGRAMS)
    return next(filter(None, calls if names[0] in _PREFIXES else islice(calls, 1)), None)


def _call_at(command: tuple[str, ...], program_at: int) -> EngineCall | None:
    _, at = _read_options(command, program_at + 1)
    verbs: Mapping[str, Verb] = {"run": "run", "exec": "exec"}
    if command[at : at + 1] == ("compose",) or command[program_at].endswith("-compose"):
        verbs = {"up": "compose up", "run": "compose run", "exec": "compose exec"}
    if command[at : at + 1] in (("compose",), ("container",)):
        _, at = _read_options(command, at + 1)
    if (verb := verbs.get("".join(command[at : at + 1]))) is None:
        return None
    listed, end = _read_options(command, at + 1, _SHORT_SWITCHES_OF_UP if verb == "compose up" else _SHORT_SWITCHES)
    services = []
    while verb == "compose up" and end < len(command):  # only here may options follow a name
        services.append(command[end])
        more, end = _read_options(command, end + 1, _SHORT_SWITCHES_OF_UP)
        listed += more
    return EngineCall(command, verb, program_at, at + 1, end, tuple(listed), tuple(services))


def _read_options(
    command: Sequence[str], at: int, short_switches: str = _SHORT_SWITCHES
) -> tuple[list[tuple[str, str]], int]:
    """Return the options that start at `at`, and the position after them."""
    options: list[tuple[str, str]] = []
    while at < len(command) and command[at].startswith("-") and command[at] != "--":
        word, following = command[at], "".join(command[at + 1 : at + 2])
        name, has_value, value = word.lstrip("-").partition("=")
        if word.startswith("--"):
            takes_next = not has_value and name not in _LONG_SWITCHES
            options.append((name, following if takes_next else value))
        else:
            # `-dit` is three switches, and `-p80:80` holds its own value.
            with_value = name.lstrip(short_switches)
            takes_next = not has_value and len(with_value) == 1
            options += [(switch, value) for switch in name.removesuffix(with_value)]
            if with_value:
                options.append((with_value[0], following if takes_next else with_value[1:] or value))
        at += 2 if takes_next else 1
    return options, at
