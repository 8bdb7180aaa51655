"""The next 24 hours: in what order jobs run, and when services lend."""
