"""Tests of what hostd assumes about a GB10. On any other box they measure the same things, and judge less."""

from hostd.doctor.experiments import cuda, nvenc, nvml, page_cache

EXPERIMENTS = {
    "nvml_memory": nvml.nvml_memory,
    "cuda_memory": cuda.cuda_memory,
    "page_cache": page_cache.page_cache,
    "nvenc_session": nvenc.nvenc_session,
}
