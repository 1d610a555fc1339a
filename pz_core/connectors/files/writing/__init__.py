"""Writes a staged relation as files, exactly and atomically."""
