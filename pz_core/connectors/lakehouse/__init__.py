"""What Delta Lake and Iceberg share: tables of Parquet files, whose rows DuckDB compares."""
