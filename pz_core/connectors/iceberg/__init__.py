"""Iceberg tables, in a REST or SQL catalog."""
