"""What an entity is, whichever connection and spelling name it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Identity:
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

    def is_surely(self, other: "Identity") -> bool:
        variants = {self.variant, other.variant} - {None}
        return self.name == other.name and len(variants) < 2
