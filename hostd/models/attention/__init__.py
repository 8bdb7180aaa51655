"""How a model's KV cache grows with its context: `layout` is the answer, and the others read it from a model."""
