"""Times pz against its peers and against bare scripts: `python -m benchmarks --help`."""
