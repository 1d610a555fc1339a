"""The limit that Postgres sets on a name."""

LONGEST_NAME_BYTES = 63


def as_kept(name: str) -> str:
    """The name as Postgres keeps it: a long one is cut, with no error."""
    return name.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore")
