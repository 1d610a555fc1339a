"""Glob patterns over slash-separated keys, with a shell's rules."""

from fnmatch import fnmatchcase


def matches(pattern: str, key: str) -> bool:
    """`*` stays within a folder, `**` spans folders, and neither matches a hidden name."""
    return pattern == key or _match(pattern.split("/"), key.split("/"))


def _match(pattern: list[str], parts: list[str]) -> bool:
    if not pattern or not parts:
        return not pattern and not parts
    if parts[0].startswith(".") and not pattern[0].startswith("."):
        # `**` cannot pass a hidden name, but may stand for no folder at all.
        return pattern[0] == "**" and _match(pattern[1:], parts)
    if pattern[0] == "**":
        ends_here = len(pattern) == 1 and len(parts) == 1
        return ends_here or _match(pattern[1:], parts) or _match(pattern, parts[1:])
    return fnmatchcase(parts[0], pattern[0]) and _match(pattern[1:], parts[1:])
