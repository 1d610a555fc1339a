"""Writes a staged relation as files, exactly and atomically. Start with publish.py."""
