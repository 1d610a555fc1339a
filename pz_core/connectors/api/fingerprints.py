"""Short texts that change when an entity does."""

import hashlib

ABSENT = "absent"
"""The fingerprint of an entity that does not exist."""


def digest(facts: object) -> str:
    """A fingerprint that changes with the `repr` of `facts`."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]
