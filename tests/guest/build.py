"""The steps of scripts/_guest.sh that need a booted guest: `install FOLDER` and `provision DISK`."""

import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.guest.machine import Machine, qemu_command


def install(debian: Path) -> None:
    console = debian / "console.log"
    command = qemu_command(debian, f"{debian}/disk.img", console, "guest_init=/install.sh panic=-1")
    subprocess.run([*command, "-no-reboot"], check=True, stdin=subprocess.DEVNULL)
    if b"The packages are installed." not in console.read_bytes():
        sys.exit(f"The packages could not be installed; see {console}.")


def provision(disk: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="guest-") as folder, closing(Machine(Path(folder), disk)) as machine:
        machine.wait_for_boot()
        result = machine.ask("/opt/hostd/provision.sh", timeout_s=900)
        if result.code:
            sys.exit(f"The guest could not be provisioned:\n{result.out}{result.err}")
        machine.power_off()


if __name__ == "__main__":
    {"install": install, "provision": provision}[sys.argv[1]](Path(sys.argv[2]))
