"""Telling the owner what went wrong: `troubles` and `outages` find it, `outbox` groups it, and `receivers` send it."""
