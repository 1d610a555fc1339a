"""Short texts that change when an entity does."""

import hashlib
from collections.abc import Mapping

ExactVersion = Mapping[str, str]
"""By the address of each part of an entity, such as a file: a text that any change would alter."""

ABSENT = "absent"
"""The fingerprint of an entity that does not exist."""


def digest(facts: object) -> str:
    """A fingerprint that changes with the `repr` of `facts`."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]
