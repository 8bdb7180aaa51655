"""Ollama: its adapter, and admitting the loads that its requests cause."""
