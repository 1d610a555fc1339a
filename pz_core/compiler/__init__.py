"""Turns a loaded project into an immutable graph. Touches no data and no network."""
