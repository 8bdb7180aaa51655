"""Model files: finding them, and reading them ahead of a loader."""
