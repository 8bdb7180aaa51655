"""The daemon's side of the page cache: reading ahead of a loader, and evicting."""
