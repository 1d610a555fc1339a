"""Connectors move rows between one kind of place and staging. They know nothing of the graph."""
