"""The running daemon: the one place that joins readings, the planner, the runner and the store."""
