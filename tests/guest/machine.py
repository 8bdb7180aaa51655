"""The emulated machine: QEMU, its disks, and the line to its agent. It knows nothing of what hostd does."""

import compileall
import json
import os
import queue
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).parent.parent.parent
ARCH = os.environ.get("GUEST_ARCH", "amd64")

# Plain CPUs, since newer ones have features that are slow to emulate.
_QEMU, _CONSOLE = {
    "amd64": ("qemu-system-x86_64 -cpu Nehalem -vga none", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -machine virt -cpu cortex-a72", "ttyAMA0"),
}[ARCH]
_PORTS = 6  # so many scripts may run at once
_BOOT_PATIENCE_S = 400


class Result(NamedTuple):
    code: int
    out: str
    err: str


def layer(name: str) -> Path:
    path = os.environ.get(f"HOSTD_GUEST_{name}")
    assert path, "run these tests with scripts/test-guest, which builds the guest"
    return Path(path)


def qemu_command(debian: Path, disk: str, console: Path) -> list[str]:
    return [
        *("setpriv", "--pdeathsig", "KILL"),  # so that no guest outlives a test run that was killed
        *_QEMU.split(),
        *("-accel", "tcg,thread=multi", "-smp", "2", "-m", "2048", "-nic", "none", "-display", "none"),
        *("-kernel", f"{debian}/vmlinuz", "-initrd", f"{debian}/initrd", "-serial", f"file:{console}"),
        *("-append", f"console={_CONSOLE} mitigations=off fsck.mode=skip quiet"),
        *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe", "-device", "virtio-rng-pci"),
    ]


def pack_working_tree(folder: Path) -> Path:
    """Make the disk that the guest mounts at /opt/hostd, with hostd as it is now."""
    tree, disk = folder / "opt", folder / "opt.img"
    shutil.copytree(REPOSITORY / "tests/guest/inside", tree)
    shutil.copytree(REPOSITORY / "tests/data/vllm", tree / "captures")
    shutil.copytree(layer("VENV"), tree / "venv", symlinks=True)
    package = tree / "venv/lib/python3.11/site-packages/hostd"
    shutil.copytree(REPOSITORY / "hostd", package, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(package, quiet=1, stripdir=tree, prependdir="/opt/hostd")
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", tree, disk, "512M"], check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(tree)
    return disk


class Machine:
    """Its writes go to a private overlay that ends with it, unless it is given a `disk` to change."""

    def __init__(self, folder: Path, disk: Path | None = None) -> None:
        self.folder = folder
        system = str(disk) if disk else f"{layer('SYSTEM')},snapshot=on"
        command = qemu_command(layer("DEBIAN"), system, folder / "console.log")
        command += ["-drive", f"file={pack_working_tree(folder)},format=raw,if=virtio,cache=unsafe"]
        command += ["-monitor", f"unix:{folder}/monitor,server=on,wait=off", "-device", "virtio-serial"]
        self._ports: queue.LifoQueue[int] = queue.LifoQueue()
        self._links: dict[int, socket.socket] = {}
        for port in range(_PORTS):
            command += ["-chardev", f"socket,id=p{port},path={folder}/port{port},server=on,wait=off"]
            command += ["-device", f"virtserialport,chardev=p{port},name=p{port}"]
            self._ports.put(port)
        (folder / "console.log").touch()
        self._qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        self._boot_id = ""

    def ask(self, script: str, who: str = "root", timeout_s: float = 120, slack_s: float = 30) -> Result:
        """Run a bash script. Raises OSError if the guest does not answer."""
        asked = {"id": uuid.uuid4().hex, "as": who, "timeout_s": timeout_s, "script": script}
        port = self._ports.get()
        try:
            return self._exchange(port, asked, timeout_s + slack_s)
        except BaseException:
            self._links.pop(port).close()
            raise
        finally:
            self._ports.put(port)

    def wait_for_boot(self) -> None:
        """Wait until a new boot has finished."""
        deadline, last = time.monotonic() + _BOOT_PATIENCE_S, self._boot_id
        while self._boot_id == last:
            assert self._qemu.poll() is None, f"QEMU ended:\n{self.console()}"
            is_hopeless = time.monotonic() > deadline or "Kernel panic" in self.console()
            assert not is_hopeless, f"the guest did not boot:\n{self.console()}"
            with suppress(OSError):
                self._boot_id = self.ask("cat /proc/sys/kernel/random/boot_id", timeout_s=3, slack_s=0).out or last
            time.sleep(0.5)
        self.ask("systemctl is-system-running --wait", timeout_s=_BOOT_PATIENCE_S)

    def reboot(self) -> None:
        with suppress(OSError):
            self.ask("systemctl reboot", timeout_s=20, slack_s=0)
        self.wait_for_boot()

    def cut_power(self) -> None:
        """Lose all that the guest has not written to its disk, and boot again."""
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(f"{self.folder}/monitor")
            monitor.sendall(b"system_reset\n")
            self.wait_for_boot()

    def power_off(self) -> None:
        with suppress(OSError):
            self.ask("systemctl poweroff", timeout_s=20, slack_s=0)
        self._qemu.wait(_BOOT_PATIENCE_S)

    def console(self) -> str:
        return (self.folder / "console.log").read_text(errors="replace")[-4000:]

    def close(self) -> None:
        self._qemu.kill()
        self._qemu.wait()
        for link in self._links.values():
            link.close()

    def _exchange(self, port: int, asked: dict, patience_s: float) -> Result:
        if port not in self._links:
            self._links[port] = socket.socket(socket.AF_UNIX)
            self._links[port].connect(f"{self.folder}/port{port}")
        link = self._links[port]
        link.settimeout(patience_s)
        link.sendall(b"\n" + json.dumps(asked).encode() + b"\n")
        with link.makefile() as lines:
            for line in lines:
                if asked["id"] in line:  # any other answers a question that was given up on
                    reply = json.loads(line)
                    return Result(reply["code"], reply["out"], reply["err"])
        raise ConnectionError("QEMU ended")
