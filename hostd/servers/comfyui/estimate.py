"""What a workflow may need before it has ever run. Pure. docs/images.md explains each term."""

from hostd.core.units import MIB
from hostd.planner.forecast.estimates import claim_for_weights
from hostd.servers.comfyui.workflow import Canvas, Workflow, canvases, pixels

_WITHOUT_MODELS_BYTES = 256 * MIB
_BYTES_PER_PLAIN_PIXEL = 16  # for each node's result, which ComfyUI keeps
_BYTES_PER_DECODED_PIXEL = 2178 * 2  # ComfyUI's own allowance for an image's VAE at half precision
_MOST_PIXELS_AT_ONCE = 2048 * 2048  # a batch is decoded in parts
# A video is sampled whole, and decoded a few frames at a time. Both figures are fitted to NVIDIA's for Wan and Hunyuan.
_BYTES_PER_SAMPLED_VIDEO_PIXEL = 1200
_BYTES_PER_DECODED_VIDEO_PIXEL = 14_000
# A node with this in its name is for a model that packs so many times more pixels into each token that it samples.
_PACKING_BY_NODE = {"LTXV": 8, "Wan22ImageToVideoLatent": 4}
_COPIES_WHILE_LOADING = 1.75  # owners saw 34.75 GiB for 20 GiB of weights


def estimate_bytes(workflow: Workflow, weights_bytes: int, *, is_unified: bool) -> int:
    """On unified memory, the weights as read and as the GPU holds them are in one pool, until loading is over."""
    if not weights_bytes:
        at_once = min(pixels(workflow), _MOST_PIXELS_AT_ONCE)
        return _WITHOUT_MODELS_BYTES + at_once * _BYTES_PER_PLAIN_PIXEL * len(workflow)
    classes = " ".join(str(node["class_type"]) for node in workflow.values())
    packing = min((times for name, times in _PACKING_BY_NODE.items() if name in classes), default=1)
    drawing_bytes = max((_drawing_bytes(each, packing) for each in canvases(workflow)), default=0)
    working_bytes = claim_for_weights(weights_bytes) + drawing_bytes
    return max(working_bytes, int(weights_bytes * _COPIES_WHILE_LOADING) if is_unified else 0)


def _drawing_bytes(canvas: Canvas, packing: int) -> int:
    if canvas.frames == 1:
        return min(canvas.pixels, _MOST_PIXELS_AT_ONCE) * _BYTES_PER_DECODED_PIXEL
    decoding_bytes = canvas.width * canvas.height * _BYTES_PER_DECODED_VIDEO_PIXEL
    return canvas.pixels * _BYTES_PER_SAMPLED_VIDEO_PIXEL // packing + decoding_bytes
