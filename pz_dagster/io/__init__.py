"""`pz_io`: Dagster's IO manager interface on the store."""
