"""The HTTP API, on the socket and on TCP."""
