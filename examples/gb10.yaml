# A GB10 with vLLM in Docker for chat, ComfyUI for images, and renders. The container was made once, without --rm:
#
#   docker create --name vllm --gpus all --ipc host -p 127.0.0.1:8000:8000 -v ~/.cache/huggingface:/root/.cache/huggingface \
#       VLLM_IMAGE vllm serve Qwen/Qwen3-32B --gpu-memory-utilization 0.65

memory:
  floor: 8GiB
  critical: 1GiB

slots: {gpu: 2, nvenc: 3, cpu_encode: 2}

services:
  chat:
    kind: vllm
    url: http://127.0.0.1:8000
    container: vllm
    model: Qwen/Qwen3-32B
    autostart: true
    lend: {by: stop, after_idle: 10m, linger: 5m, max_swaps: 6, hours: ["01:00-06:00"]}
    gateway: 127.0.0.1:8001    # chat clients go here
    max_wait: 15m

  images:
    kind: comfyui
    url: http://127.0.0.1:8188
    command: [~/ComfyUI/.venv/bin/python, main.py, --listen, 127.0.0.1, --port, "8188"]
    cwd: ~/ComfyUI
    autostart: true
    lend: {by: sleep, after_idle: 2m}
    gateway: 127.0.0.1:8189    # open this in the browser

presets:
  title-card:
    kind: render
    params: {caption: text}
    spec: {output: "~/Videos/card-{{now}}.mp4", scenes: [{color: navy, caption: "{{caption}}"}]}
