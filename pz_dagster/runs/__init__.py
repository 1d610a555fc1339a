"""What a step learns from Dagster's record of runs, and what it reports there."""
