"""Renders templates as dbt would, rewrites them for pz, and compares the two."""
