"""What an entity is, whichever connection and spelling name it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Identity:
    """Known from options alone, with no request to a server. It is never shown."""

    name: str
    """The same for every way of naming the entity."""
    cut_off: str = ""
    """The end of a name that is too long for the destination, which drops it."""
    assumed_for: str | None = None
    """The user whose default schema `name` assumes. Another user may have another."""

    def is_read_by(self, read: "Identity") -> bool:
        """Whether a read of `read` sees rows that are written here."""
        return self.name == read.name

    def is_surely(self, other: "Identity") -> bool:
        users = {self.assumed_for, other.assumed_for} - {None}
        return self.name == other.name and len(users) < 2
