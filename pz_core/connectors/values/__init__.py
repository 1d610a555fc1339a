"""Gives columns their types, so that every value arrives exactly or the load says which did not.

For a read, start with loader.py. It tries the converters (converter.py) that candidates.py lists
for each column. For a write into a table that has types of its own, start with destination.py.
"""
