"""The last minutes of memory readings, kept on disk, so that a freeze can be explained after the next boot."""
