"""A DuckDB file."""

from pz_core.connectors.duckdb.connector import DuckDb

__all__ = ["DuckDb"]
