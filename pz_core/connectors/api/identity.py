"""What an entity is, whichever connection and spelling name it."""

import re
from pathlib import Path

from pz_core.frozen import Frozen


class Identity(Frozen):
    """Known from options alone, with no request to a server. It is never shown."""

    name: str
    """The same for every way of naming the entity."""
    cut_off: str = ""
    """The end of a name that is too long for the destination, which drops it."""
    variant: str | None = None
    """Where two of one name differ in this, the server's settings decide if they are one."""

    def is_read_by(self, read: "Identity") -> bool:
        """Whether a read of `read` sees rows that are written here."""
        return self.name == read.name

    def reads_file(self, path: Path) -> bool:
        """Whether this is a read of that local file, or may be one of files in that folder."""
        return False

    def wider_names(self) -> list[str]:
        """Those of the entities that it is a part of."""
        return []

    def is_surely(self, other: "Identity") -> bool:
        variants = {self.variant, other.variant} - {None}
        return self.name == other.name and len(variants) < 2


def with_one_loopback(address: str) -> str:
    """A host, with any scheme before it and any port or path after it, in one spelling."""
    return re.sub(r"^(\w+://)?(127\.0\.0\.1|\[::1\]|::1)(?=[:/]|$)", r"\1localhost", address)
