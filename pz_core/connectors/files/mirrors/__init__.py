"""Finds the changes among files, and parses only those that have changed."""
