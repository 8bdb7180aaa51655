"""Render specs: a short description of a video, and the one ffmpeg graph that makes it."""
