"""What can be done to a pool. Internal: plugins import `poolemu`."""
