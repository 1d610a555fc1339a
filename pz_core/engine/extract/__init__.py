"""Stages the rows of a source: all of them, those of some windows, or an increment."""
