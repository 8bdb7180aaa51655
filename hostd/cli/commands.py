"""Every command, by the task that it serves. A command's module is imported only when the command is wanted."""

from importlib import import_module

import click

# Under each heading of `hostd --help`, each command and its module.
TASKS = {
    "Run work": {
        "run": "work",
        "submit": "work",
        "batch": "batches",
        "preset": "presets",
        "presets": "presets",
        "schedules": "presets",
    },
    "See what is happening": {
        "status": "status",
        "jobs": "jobs",
        "why": "why",
        "logs": "jobs",
        "show": "jobs",
        "wait": "jobs",
        "plan": "planning",
        "open": "access",
    },
    "Steer the queue": {
        "cancel": "jobs",
        "retry": "batches",
        "change": "steering",
        "interrupt": "steering",
        "pause": "controls",
        "resume": "controls",
        "hold": "controls",
        "release": "controls",
    },
    "Serve models": {"service": "services", "fit": "models", "load": "models", "tune": "models", "import": "importing"},
    "Make images and video": {"image": "image", "render": "video", "stream": "video", "ffmpeg": "video"},
    "Check the box": {"doctor": "doctor", "guard": "controls", "notify": "notify", "simulate": "planning"},
    "Set it up": {"setup": "setup", "serve": "daemon", "reload": "daemon", "token": "access", "uninstall": "setup"},
}
_MODULE_OF = {name: module for commands in TASKS.values() for name, module in commands.items()}

# What fingers that know docker or systemctl type. Spelling alone would suggest something else for these.
_MEANT = {
    **dict.fromkeys(("ps", "ls", "list", "queue", "history"), ("jobs",)),
    **dict.fromkeys(("services", "models", "top"), ("status",)),
    **dict.fromkeys(("kill", "rm"), ("cancel",)),
    **{action: (f"service {action} NAME",) for action in ("start", "sleep", "wake")},
    "stop": ("service stop NAME", "cancel ID"),
    "restart": ("service restart NAME", "retry ID", "reload"),
    "install": ("setup",),
    "help": ("--help",),
    "version": ("--version",),
}


def summary(command: click.Command) -> str:
    """Return the whole first sentence of its help, where click would cut it to fit one line."""
    return command.get_short_help_str(limit=1000)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _MODULE_OF else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not (args[0] in _MODULE_OF or args[0].startswith("-") or ctx.resilient_parsing):
            ctx.fail(f"No such command {args[0]!r}.{_suggestion(args[0].lower())}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULE_OF))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), summary(_command(name))) for name in names])


def _command(name: str) -> click.Command:
    commands: tuple[click.Command, ...] = import_module(f"hostd.cli.{_MODULE_OF[name]}").COMMANDS
    return next(each for each in commands if each.name == name)


def _suggestion(typed: str) -> str:
    from difflib import get_close_matches

    meant = _MEANT.get(typed) or get_close_matches(typed, _MODULE_OF, n=1)
    return " Did you mean " + " or ".join(f"'hostd {each}'" for each in meant) + "?" if meant else ""
