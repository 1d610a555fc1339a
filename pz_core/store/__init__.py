"""Results that outlast a run. It is a cache: whatever is lost from it can be made again."""
