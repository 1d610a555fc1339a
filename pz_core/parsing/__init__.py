"""SQL as text that knows its lines, and as DuckDB's parse trees."""
