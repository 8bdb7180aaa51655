"""The warnings of `hostd status`, sorted into checks. Each of them reads "cause; remedy"."""

from collections.abc import Iterator

from hostd.core.units import format_size
from hostd.doctor.evidence import Evidence, View
from hostd.doctor.finding import Finding, NotTestedError

_SHARE = ("no_share", "share_too_large")
_ORPHANS = ("orphaned_engine",)
_UNEXPLAINED = ("unexplained_memory",)
_CHECKED = (*_SHARE, *_ORPHANS, *_UNEXPLAINED, "nvml", "freeze")
_IN_OUR_OWN_WORDS = ("floor_too_high", "gateway_bypassed", "stuck")  # others may quote a server or a command


def vllm_share(evidence: Evidence) -> list[Finding]:
    view = _view(evidence)
    running = [each for each in view.services if each["kind"] == "vllm" and each["state"] != "down"]
    shares = [
        Finding("ok", f"{each['name']}'s share of {format_size(each['share_bytes'])} leaves the floor")
        if each["share_bytes"]
        else Finding("info", f"{each['name']}'s share is not known")
        for each in running
    ]
    return _warned(view, _SHARE) or shares or [Finding("info", "no vLLM runs")]


def orphans(evidence: Evidence) -> list[Finding]:
    return _warned(_view(evidence), _ORPHANS) or [Finding("ok", "no vLLM engine runs without its server")]


def unexplained_memory(evidence: Evidence) -> list[Finding]:
    view = _view(evidence)
    if (size_bytes := view.memory["unexplained_bytes"]) is None:
        raise NotTestedError("NVML does not say what each process holds")
    return _warned(view, _UNEXPLAINED) or [Finding("ok", f"{format_size(size_bytes)} belongs to no process")]


def other_warnings(evidence: Evidence) -> Iterator[Finding]:
    if evidence.view is None:
        remedy = "look for a process that hangs on a dead mount, with state D in 'ps ax'"
        yield Finding("problem", "this box's processes cannot be read, so hostd would admit nothing", remedy)
        return
    for notice in evidence.view.warnings:
        if notice["code"] in _IN_OUR_OWN_WORDS:
            yield _finding(notice["message"])
        elif notice["code"] not in _CHECKED:
            message = f"there is a warning of the kind '{notice['code']}'"
            yield Finding("warning", message, "see 'hostd status'", quote=notice["message"])


def _view(evidence: Evidence) -> View:
    if evidence.view is None:
        raise NotTestedError("this box's processes cannot be read")
    return evidence.view


def _warned(view: View, codes: tuple[str, ...]) -> list[Finding]:
    return [_finding(notice["message"]) for notice in view.warnings if notice["code"] in codes]


def _finding(warning: str) -> Finding:
    cause, _, remedy = warning.partition("; ")
    return Finding("warning", cause, remedy or None)
