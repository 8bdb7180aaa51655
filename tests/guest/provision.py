"""The step of scripts/_guest.sh that needs a booted guest: `python -m tests.guest.provision DISK`."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.guest.machine import Machine

with (
    tempfile.TemporaryDirectory(prefix="guest-") as folder,
    closing(Machine(Path(folder), Path(sys.argv[1]))) as machine,
):
    machine.wait_for_boot()
    result = machine.ask("/opt/hostd/provision.sh", timeout_s=900)
    if result.code:
        sys.exit(f"The guest could not be provisioned:\n{result.out}{result.err}")
    machine.power_off()
