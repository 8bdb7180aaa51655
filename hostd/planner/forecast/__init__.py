"""What past jobs and requests say of future ones."""
