"""Runs a plan on one staging file, and yields events. docs/architecture.md follows one row."""
