"""Keeps a copy of a source up to date by its changes, so that SQL sees the whole of it."""
