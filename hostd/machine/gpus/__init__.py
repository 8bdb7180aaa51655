"""The box's GPUs: one protocol, and a folder for each maker."""
