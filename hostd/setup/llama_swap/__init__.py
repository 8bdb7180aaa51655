"""`hostd import llama-swap`: a llama-swap config, as a hostd one."""
