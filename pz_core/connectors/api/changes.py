"""What a write or the refresh of a mirror has changed."""

from pz_core.frozen import Frozen


class RowChanges(Frozen, kw_only=True):
    """In a history, a key counts as updated if it gets a new version, and as deleted if closed."""

    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    fetched: int | None = None
    """For a mirror: the rows that were brought from the source."""
    total: int | None = None
    """The rows that the table has afterwards. None where a write covers only a part of it."""

    @property
    def is_nothing(self) -> bool:
        return not (self.inserted or self.updated or self.deleted)

    def __str__(self) -> str:
        text = f"{self.inserted} inserted, {self.updated} updated, {self.deleted} deleted"
        if self.fetched is not None:
            text = f"{self.fetched} fetched, {text}"
        if self.total is not None:
            text += f", {self.total} in all"
        return text


class Written(Frozen, kw_only=True):
    address: str
    """Where the rows are."""
    changes: RowChanges | None = None
    version: str | None = None
    """Proof of the table's state after the write, if `Write.wants_version` and there is any."""
