"""Runs the tasks of a plan on threads, and turns their outcomes into events."""
