"""What outlives a run: positions, deliveries, shapes and locks."""
