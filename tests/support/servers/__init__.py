"""Fixtures that start real servers on loopback. Each has a `<connector>_place`."""
