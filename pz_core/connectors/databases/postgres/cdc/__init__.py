"""Change capture: a mirror that is fed from the log, through a slot of `pgoutput`."""
