"""Who goes now."""
