"""Keeping the box from running out when admission was not enough.

`hostd.core.danger` judges. The lookout reads memory and kills, on a thread of its own, so that nothing the daemon does
can make it late. `Guard` is its other half, on the daemon's loop. They share only what `messages.py` describes.
"""
