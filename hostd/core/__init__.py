"""Sizes, claims, the ledger, job states and reasons. Pure: nothing here reads a clock or the machine."""
