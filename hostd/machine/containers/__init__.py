"""Containers, of Docker or of podman. Their processes are the engine's children, so they are followed apart."""
