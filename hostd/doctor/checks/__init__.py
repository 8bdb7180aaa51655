"""The checks. Each is a function from the evidence to findings, and each fault that it finds comes with a remedy."""

from hostd.doctor.checks import earlyoom, encoders, freeze, gpu, installation, ledger, mounts, swap, unit

CHECKS = {
    "config": installation.config,
    "daemon": installation.daemon,
    "unit": unit.unit,
    "freeze": freeze.freeze,
    "driver": gpu.driver,
    "nvml": gpu.nvml,
    "nvenc": encoders.nvenc,
    "cpu_encoders": encoders.cpu_encoders,
    "vllm_share": ledger.vllm_share,
    "orphans": ledger.orphans,
    "unexplained_memory": ledger.unexplained_memory,
    "status": ledger.other_warnings,
    "swap": swap.swap,
    "earlyoom": earlyoom.earlyoom,
    "model_mounts": mounts.model_mounts,
}
