"""What Dagster is told of a project when it loads: assets, checks, partitions and steps."""
