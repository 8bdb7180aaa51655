"""Single checks, on made-up readings."""

import threading
from dataclasses import replace

import pytest

from hostd.core.units import GIB
from hostd.doctor.checks import earlyoom, encoders, gpu, ledger, swap, unit
from hostd.doctor.checkup import run_checks
from hostd.doctor.evidence import View
from hostd.doctor.finding import Finding
from hostd.machine.gpus.protocol import GpuReading

_HEALTHY_UNIT = "LoadState=loaded ActiveState=active UnitFileState=enabled KillMode=process OOMPolicy=continue"


def told(findings):
    return "\n".join(f"{each.verdict}: {each.message}; {each.remedy}" for each in findings)


@pytest.fixture
def install(box, monkeypatch):
    monkeypatch.setenv("PATH", box.env["PATH"])
    return lambda name, script: box.install(name, f"#!/bin/sh\n{script}")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "info: none is loaded"),
        ({"bus/pci/devices/a/vendor": "0x10de", "bus/pci/devices/a/class": "0x060400"}, "info: none"),  # a bridge
        ({"bus/pci/devices/a/vendor": "0x10de", "bus/pci/devices/a/class": "0x030200"}, "sudo modprobe nvidia"),
        ({"module/nvidia/version": "580.95.05"}, "problem: version 580.95.05 is loaded, but NVML is missing"),
    ],
)
def test_a_missing_driver_is_a_problem_only_beside_a_gpu(evidence, tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert expected in told(gpu.driver(replace(evidence, gpus=GpuReading(())), tmp_path))


def test_a_driver_that_was_upgraded_needs_a_reboot(evidence):
    mismatched = replace(evidence, gpus=GpuReading(problem="RM has detected an NVML/RM version mismatch."))
    assert "; reboot, to load the driver" in told(gpu.nvml(mismatched))


@pytest.mark.parametrize(
    ("options", "swap_gib", "expected"),
    [
        ("-r 3600", 0, ["warning: it kills below 12.0 GiB, and hostd grants down to 8.0 GiB", "'-M 1048576'"]),
        ("-m 2", 0, ["ok: it kills below 2.4 GiB"]),
        ("-m20,10 -M 1048576", 0, ["ok: it kills below 1.0 GiB"]),
        ("-m 2", 16, ["warning: it waits for swap to fill", "'-s 100'"]),
        ("-m 2 -s 100,100 --prefer python|vllm", 16, ["ok:"]),
        ("-m 2 --prefer=^(host|py)", 0, ["warning: its --prefer matches hostd"]),
        ("-m 2 --dryrun", 0, ["warning: it runs with --dryrun"]),
    ],
)
def test_earlyoom_must_agree_with_the_floor(evidence, options, swap_gib, expected):
    sizes = {"MemTotal": 120 * GIB, "SwapTotal": swap_gib * GIB}
    [finding] = earlyoom.judge(["/usr/bin/earlyoom", *options.split()], sizes, evidence)
    assert all(part in told([finding]) for part in expected)


@pytest.mark.parametrize(("free_gib", "expected"), [(16, "ok: 0 MiB of 16.0"), (11, "warning: 5.0 GiB of 16.0 GiB")])
def test_swap_in_use_shows_a_shortage(evidence, tmp_path, free_gib, expected):
    (tmp_path / "meminfo").write_text(f"SwapTotal: {16 << 20} kB\nSwapFree: {free_gib << 20} kB\n")
    assert expected in told(swap.swap(evidence, tmp_path / "meminfo"))


@pytest.mark.parametrize(
    ("scope", "changes", "linger", "expected"),
    [
        ("user", "", "yes", "ok: the user unit is enabled and active"),
        ("system", "", "yes", "ok: the system unit"),
        ("system", "", "no", "jobs lose their files in /dev/shm"),
        ("user", "", "no", "loginctl enable-linger"),
        ("user", "LoadState=not-found", "no", "warning: there is none"),
        ("user", "LoadState=masked", "no", "problem: the user unit is masked"),
        ("user", "ActiveState=failed", "yes", "problem: the user unit is failed"),
        ("user", "UnitFileState=disabled", "yes", "systemctl --user enable hostd"),
        ("system", "KillMode=control-group", "yes", "set KillMode=process under [Service] in 'sudo systemctl edit"),
        ("system", "PrivateDevices=yes", "yes", "problem: the system unit has PrivateDevices=yes, so jobs cannot"),
    ],
)
def test_the_unit_is_judged_as_systemd_has_it(evidence, install, scope, changes, linger, expected):
    shown = f'[ "$1" = --{scope} ] && printf "%s\\n" {_HEALTHY_UNIT} {changes} || echo LoadState=not-found'
    install("systemctl", shown)
    install("loginctl", f"echo Linger={linger}")
    [finding] = unit.unit(evidence)
    assert expected in told([finding])


def test_a_missing_cpu_encoder_is_named_with_what_it_stands_in_for(evidence, install):
    install("ffmpeg", "echo ' V....D libx264rgb  RGB'; echo ' V....D libx265  HEVC'")
    found = told(encoders.cpu_encoders(evidence)).splitlines()
    assert [line.split(":")[0] for line in found] == ["problem", "warning"]
    assert "lacks libx264, so h264_nvenc has no fallback" in found[0]
    assert "lacks libsvtav1, so av1_nvenc has no fallback" in found[1]


def test_no_warning_of_status_is_lost(evidence):
    warnings = [{"code": "unexplained_memory", "message": "9 GiB; drop it"}, {"code": "novel", "message": "a; b"}]
    warned = replace(evidence, view=View({"unexplained_bytes": 9 * GIB}, [], warnings))
    assert ledger.unexplained_memory(warned) == [Finding("warning", "9 GiB", "drop it")]
    assert [each.quote for each in ledger.other_warnings(warned)] == ["a; b"]


def test_a_check_that_hangs_or_breaks_costs_only_its_own_answer(evidence):
    ended = threading.Event()

    def hanging(evidence):
        yield Finding("ok", "so far")
        ended.wait()

    checks = {"a": hanging, "b": lambda evidence: 1 / 0, "c": lambda evidence: [Finding("ok", "fine")]}
    found = [(name, each.message) for name, each in run_checks(evidence, checks, limit_s=0.5)]
    ended.set()
    assert found == [
        ("a", "so far"),
        ("a", "it did not finish in time"),
        ("b", "it broke with ZeroDivisionError"),
        ("c", "fine"),
    ]
