"""ComfyUI workflows: reading them, and an image job's own process, which sees one prompt through."""
