"""A port for each service that passes its API through, and holds requests while it wakes."""
