"""Sandboxed Jinja, with pz's calls and option syntax.

`renderer` is the way in. It reads a `plain` template itself and loads any other in the `sandbox`,
gives it the `calls`, and resolves the `marks` in its output to SQL that knows its lines.
"""
