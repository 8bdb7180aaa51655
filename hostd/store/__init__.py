"""What must outlive the daemon, in SQLite."""
