"""Model servers: finding them among the box's processes, and following their state and share."""
