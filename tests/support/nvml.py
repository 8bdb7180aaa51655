"""Controls for fake_nvml.c, which the real pynvml binding loads in place of NVIDIA's library."""

import subprocess
from pathlib import Path


def build_library(folder):
    source = Path(__file__).with_name("fake_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)
    return folder


class FakeNvml:
    def __init__(self, library_folder, folder):
        self._folder = folder
        self.env = {"LD_LIBRARY_PATH": str(library_folder), "FAKE_NVML": str(folder)}
        folder.mkdir()

    def be_a_card(self, total_bytes, used_bytes=0):
        self._write("memory", f"{total_bytes} {used_bytes}")

    def set_processes(self, bytes_by_pid):
        self._write("processes", "".join(f"{pid} {size}\n" for pid, size in bytes_by_pid.items()))

    def hang(self):
        self._write("hang", "")

    def recover(self):
        (self._folder / "hang").unlink(missing_ok=True)

    def _write(self, name, text):
        (self._folder / "draft").write_text(text)
        (self._folder / "draft").replace(self._folder / name)
