"""ffmpeg command lines: reading them, and rewriting them for the CPU."""
