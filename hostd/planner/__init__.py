"""Deciding what starts, from a snapshot. Pure: it imports only `hostd.core`."""
