"""Model loads in the daemon: whether one fits, reading ahead of its loader, and keeping the page cache clean."""
