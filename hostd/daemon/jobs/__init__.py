"""A job's way from a request to its end."""
