"""All that hostd knows of ComfyUI: its adapter and gateway, the `image` job, and that job's own process."""
