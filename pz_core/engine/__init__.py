"""Plans a selection, runs its nodes in parallel on one staging file, and yields events."""
