"""The open leases, and those that callers take for their own work."""
