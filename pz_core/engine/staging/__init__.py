"""The DuckDB database in which a run's relations stand, and how to query it safely."""
