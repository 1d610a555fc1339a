"""Gives columns their types, so that every value arrives exactly or the load says which did not."""
