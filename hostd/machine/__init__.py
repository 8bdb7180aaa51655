"""Reading the box: memory, GPUs, processes, sockets and containers."""
