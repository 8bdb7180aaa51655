"""Recognising `docker run`, whose container is not a child of the command and so must be followed apart."""

from dataclasses import dataclass
from pathlib import Path, PurePath

# Docker's options that take no value. Knowing them is enough to tell where the options end.
_SHORT_SWITCHES = "ditPqD"
_LONG_SWITCHES = {
    *("detach", "interactive", "tty", "rm", "init", "privileged", "read-only", "publish-all", "quiet", "help"),
    *("sig-proxy", "no-healthcheck", "oom-kill-disable", "disable-content-trust", "use-api-socket"),
    *("debug", "tls", "tlsverify"),
}
_PREFIXES = ("sudo", "env", "nice", "ionice", "nohup", "time", "timeout")


@dataclass(frozen=True)
class DockerRun:
    command: list[str]
    options_start: int
    listed: list[tuple[str, str]]  # its options, in order

    @property
    def options(self) -> dict[str, str]:
        return dict(self.listed)

    @property
    def volumes(self) -> dict[str, str]:
        """Its bind mounts: the host's paths by the container's."""
        pairs = [value.split(":")[:2] for name, value in self.listed if name in ("v", "volume") and ":" in value]
        for mount in (value for name, value in self.listed if name == "mount"):
            fields = dict(each.partition("=")[::2] for each in mount.split(","))
            target = fields.get("target") or fields.get("dst") or fields.get("destination", "")
            pairs.append([fields.get("source") or fields.get("src", ""), target])
        return {inside: outside for outside, inside in pairs if inside and outside.startswith(("/", "."))}

    @property
    def is_detached(self) -> bool:
        return self.options.get("detach", self.options.get("d", "false")) != "false"

    def id_file(self, cwd: str, ours: Path) -> Path:
        """Where Docker will write the container's id."""
        return Path(cwd, self.options["cidfile"]) if "cidfile" in self.options else ours

    def with_tracking(self, id_file: Path, card_environment: dict[str, str]) -> list[str]:
        added = [] if "cidfile" in self.options else ["--cidfile", str(id_file)]
        if self.options.get("gpus") == "all":  # with any other choice, the container numbers its cards anew
            added += [word for name, value in card_environment.items() for word in ("--env", f"{name}={value}")]
        return [*self.command[: self.options_start], *added, *self.command[self.options_start :]]


def parse_docker_run(command: list[str]) -> DockerRun | None:
    names = [PurePath(word).name for word in command]
    if "docker" not in names or names[0] not in ("docker", *_PREFIXES):
        return None
    _, at = _read_options(command, names.index("docker") + 1)
    if command[at : at + 1] == ["container"]:
        at += 1
    if command[at : at + 1] != ["run"]:
        return None
    return DockerRun(command, at + 1, _read_options(command, at + 1)[0])


def _read_options(command: list[str], at: int) -> tuple[list[tuple[str, str]], int]:
    """Return the options that start at `at`, and the position after them."""
    options: list[tuple[str, str]] = []
    while at < len(command) and command[at].startswith("-") and command[at] != "--":
        word, following = command[at], "".join(command[at + 1 : at + 2])
        name, has_value, value = word.lstrip("-").partition("=")
        if word.startswith("--"):
            takes_next = not has_value and name not in _LONG_SWITCHES
            options.append((name, following if takes_next else value))
        else:
            with_value = name.lstrip(_SHORT_SWITCHES)  # `-dit` is three switches, and `-p80:80` holds its own value
            takes_next = not has_value and len(with_value) == 1
            options += [(switch, value) for switch in name.removesuffix(with_value)]
            if with_value:
                options.append((with_value[0], following if takes_next else with_value[1:] or value))
        at += 2 if takes_next else 1
    return options, at
