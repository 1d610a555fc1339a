"""From the answers of an API to a relation. Start with read.py."""
