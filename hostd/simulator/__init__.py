"""Days on paper, run through the daemon's own planner."""
