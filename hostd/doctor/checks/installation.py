"""The config and the daemon."""

from collections.abc import Iterator

from hostd import __version__
from hostd._paths import default_config
from hostd.doctor.evidence import Evidence
from hostd.doctor.finding import Finding

_RESTART = "restart it, as with 'systemctl --user restart hostd'; running jobs carry on"


def config(evidence: Evidence) -> Iterator[Finding]:
    if evidence.config_error:
        message = f"{evidence.config_path} cannot be used, so these checks go by the defaults"
        yield Finding("problem", message, "correct it, or the daemon will not start", quote=evidence.config_error)
    elif evidence.config_path:
        yield Finding("ok", f"{evidence.config_path} is valid")
    else:
        yield Finding("ok", f"there is no {default_config()}, so these checks go by the defaults")


def daemon(evidence: Evidence) -> Iterator[Finding]:
    status, socket = evidence.status, evidence.state.socket
    if evidence.is_daemon_silent:
        yield Finding("problem", f"the daemon at {socket} does not answer", _RESTART)
    elif status is None:
        remedy = "start one with 'hostd serve' or 'hostd setup'; if one runs, run this as its user"
        yield Finding("warning", f"no daemon answers at {socket}", remedy)
    elif status["version"] != __version__:
        yield Finding("warning", f"version {status['version']} runs, and {__version__} is installed", _RESTART)
    elif status["paused"]:
        yield Finding("warning", "it is paused, and admits nothing", "run 'hostd resume'")
    else:
        yield Finding("ok", f"it answers; jobs: {status['jobs_running']} running, {status['jobs_queued']} queued")
