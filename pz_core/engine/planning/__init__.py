"""Decides what a run does, with no I/O: an action for each node, and the tasks that follow."""
