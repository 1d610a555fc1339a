"""Writes a sink exactly once: the lease, the positions and the delivery."""
