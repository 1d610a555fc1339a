"""Sandboxed Jinja, with pz's calls and option syntax."""
