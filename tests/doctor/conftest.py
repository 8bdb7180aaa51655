import json
import subprocess
from pathlib import Path

import pytest

from hostd._paths import StateDir
from hostd.config import Config
from hostd.core.units import GIB
from hostd.doctor.evidence import Evidence
from hostd.machine.gpus.protocol import Gpu, GpuReading
from tests.support.nvenc import Nvenc


class Findings:
    """What `hostd doctor --json` printed."""

    def __init__(self, ran):
        assert "Traceback" not in ran.stderr, ran.stderr
        self.exit_code, self._printed = ran.returncode, json.loads(ran.stdout)
        self.report = self._printed["report"]
        for finding in self._printed["checks"] + self._printed["experiments"]:
            assert bool(finding["remedy"]) == (finding["verdict"] in ("warning", "problem")), finding
            assert "it broke" not in finding["message"], finding

    def of(self, name):
        return [each for each in self._printed["checks"] + self._printed["experiments"] if each["name"] == name]

    def told(self, name):
        return "\n".join(f"{each['verdict']}: {each['message']}; {each['remedy']}" for each in self.of(name))


@pytest.fixture
def doctor(box):
    box.install("systemctl", "#!/bin/sh\nexit 1")  # this machine's own unit is none of the tests' business
    return lambda *options: Findings(box.cli("doctor", "--json", *options))


@pytest.fixture(scope="session")
def cuda_library(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("cuda"), Path(__file__).parent.parent / "support/fake_cuda.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", source], check=True)
    return folder


@pytest.fixture
def gb10(box, nvml, cuda_library):
    """Stand-ins for NVML, CUDA and NVENC. Returns the last."""
    box.env["LD_LIBRARY_PATH"] += f":{cuda_library}"
    return Nvenc(box)


@pytest.fixture
def evidence(tmp_path):
    """Of a GB10 with a floor of 8 GiB, for checks that are called directly."""
    gpus = GpuReading((Gpu(0, "NVIDIA GB10", None, None, is_unified=True, process_bytes={}),))
    return Evidence(StateDir(tmp_path), Config(memory={"floor": 8 * GIB}), None, None, gpus, None, False, None)
