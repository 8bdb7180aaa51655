"""The one queue, and the loop that asks the planner who may leave it."""
