"""Holds only an old name of `hostd.models.reader`."""
