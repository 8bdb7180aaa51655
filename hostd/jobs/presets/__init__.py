"""Presets, which are job requests with parameters, and the schedules that run them."""
