"""Reads from and writes to JSON APIs."""
