def prepare(reader):
    """A box with two faults: hostd has no unit, and vLLM was started with its default share."""
    reader.box.install("systemctl", "#!/bin/sh\necho LoadState=not-found")
    reader.run("vllm serve Qwen/Qwen3-32B --host 127.0.0.1 &")
    reader.run("until curl -s 127.0.0.1:8000/health; do sleep 0.1; done")
    reader.start_daemon()
    reader.box.service_in("vllm", "ready")
