"""The one process that touches model files for the daemon: it finds them, reads them ahead, and drops their pages.

A call into a dead NAS may never return, and may keep its process from exiting. So the daemon makes none, and in here
each request, each load and each mount's streams have threads of their own. The daemon starts this process when it
has work for it, and never waits for it to exit.
"""
