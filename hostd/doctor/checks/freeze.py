"""Whether the box has frozen or lost power, by the black box."""

import time

from hostd.daemon.black_box.freezes import freeze_in, warning_about, what_happened, who_held
from hostd.daemon.black_box.tape import Tape
from hostd.doctor.evidence import Evidence
from hostd.doctor.finding import Finding
from hostd.machine import procfs

_IF_TIGHT = "give what grew a smaller share or a true claim, and start it through hostd, so that the guard may stop it"
_IF_CALM = "unless the power was cut, look for the cause in 'journalctl -k -b -1'"


def freeze(evidence: Evidence) -> list[Finding]:
    now = time.time()
    if evidence.status:
        found = evidence.status.get("last_freeze")  # a 0.2.0 daemon does not send it
    else:
        found = freeze_in(Tape(evidence.state.black_box).read(), procfs.boot_id(), now)
    if found is None:
        return [Finding("ok", "no freeze or power cut is on record")]
    if warning_about(found, now) is None:
        return [Finding("info", what_happened(found), quote=who_held(found))]
    remedy = _IF_TIGHT if found["was_tight"] else _IF_CALM
    return [Finding("warning", what_happened(found), remedy, quote=who_held(found))]
