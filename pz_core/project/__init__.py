"""Reads a project's files into frozen models that remember their file and line."""
