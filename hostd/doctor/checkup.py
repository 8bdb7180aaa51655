"""Running checks and experiments, so that one that hangs or breaks costs only its own answer."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future

from hostd.doctor.checks import CHECKS
from hostd.doctor.evidence import Evidence
from hostd.doctor.experiments import EXPERIMENTS
from hostd.doctor.finding import Finding, Findings, NotTestedError
from hostd.machine.threads import start_daemon_thread

_CHECKS_LIMIT_S = 12.0

_Test = Callable[[Evidence], Iterable[Finding]]


def run_checks(evidence: Evidence, checks: Mapping[str, _Test] = CHECKS, limit_s: float = _CHECKS_LIMIT_S) -> Findings:
    """Run them side by side."""
    deadline = time.monotonic() + limit_s
    started = {name: _start(check, evidence) for name, check in checks.items()}
    return [(name, finding) for name, (found, end) in started.items() for finding in _outcome(found, end, deadline)]


def run_experiments(evidence: Evidence, deadline: float) -> Findings:
    """Run them in turn, since each would disturb another's readings. `deadline` is by `time.monotonic`."""
    findings: Findings = []
    for name, experiment in EXPERIMENTS.items():
        if time.monotonic() < deadline:
            findings += [(name, finding) for finding in _outcome(*_start(experiment, evidence), deadline)]
        else:
            findings.append((name, Finding("info", "not tested: time ran out")))
    return findings


def _start(test: _Test, evidence: Evidence) -> tuple[list[Finding], Future[None]]:
    found: list[Finding] = []  # filled as it goes, so that what came before a hang is kept
    return found, start_daemon_thread(lambda: found.extend(test(evidence)))


def _outcome(found: list[Finding], end: Future[None], deadline: float) -> list[Finding]:
    try:
        end.result(max(0, deadline - time.monotonic()))
    except NotTestedError as error:
        return [*found, Finding("info", f"not tested: {error}")]
    except TimeoutError:
        return [*found, Finding("warning", "it did not finish in time", "look for a hang in 'sudo dmesg'")]
    except Exception as error:  # a sick box breaks things in ways that nobody foresaw, and the other answers still help
        remedy = "report this as a bug, with the file from 'hostd doctor --report'"
        return [*found, Finding("warning", f"it broke with {type(error).__name__}", remedy, quote=str(error))]
    return found
