"""A source's rows together with the position that they stand at, which change in one step."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from pz_core import sql
from pz_core.store import names
from pz_core.store.documents import decode, encode
from pz_core.store.results import DataFile, Record, Rows
from pz_core.store.store import Store


class Part(Record):
    """One file of a mirror."""

    rows: Rows
    count: int


class Contents(Record):
    """A mirror's rows: those of `base` that match none of `removed`, and then `added`.

    A refresh thus writes what has changed since `base` was written, and not the whole table.
    """

    version: str
    """New when the rows that SQL sees have changed."""
    columns: tuple[sql.Column, ...]
    """Those that SQL sees. The parts have hidden ones too."""
    match_by: tuple[str, ...]
    key_names: tuple[str, ...]
    """The user's name for each of those, if they are a key."""
    count: int
    base: Part
    added: Part | None = None
    removed: Part | None = None

    def rows(self, *, with_hidden: bool = False) -> Rows:
        columns = self.base.rows.columns if with_hidden else self.columns
        select = f"SELECT {', '.join(sql.identifier(column.name) for column in columns)}"
        query, parents = f"{select} FROM staging.base", {"base": self.base.rows}
        if self.removed:
            query += " " + unless_among("staging.removed", self.match_by)
            parents["removed"] = self.removed.rows
        if self.added:
            query += f" UNION ALL {select} FROM staging.added"
            parents["added"] = self.added.rows
        return Rows(columns=columns, view=query, parents=parents, match_by=self.match_by)

    def files(self) -> list[DataFile]:
        return self.rows().files()


class Mirror(Record):
    source: str
    connector: str
    revision: str
    """New with each commit."""
    options: str
    """A digest of all that chooses the rows and their types."""
    origin: dict[str, tuple[str, str]]
    keeps_deleted: bool
    """It has rows that the source no longer has, so it is data and no cache."""
    position: str
    slot: str | None
    """The one that the server keeps for it, under change capture."""
    refreshed_at: datetime
    greatest_cursor: str | None = None
    """Under `deletes: ignore`, among the rows last fetched. A kept row's may be a mistake."""
    contents: Contents


def unless_among(relation: str, columns: tuple[str, ...]) -> str:
    """Follows a FROM, and leaves out the rows that match one of `relation` in these columns."""
    listed = ", ".join(map(sql.identifier, columns))
    if len(columns) == 1:  # Unlike a join, this keeps the rows in their order.
        return f"WHERE {listed} NOT IN (SELECT {listed} FROM {relation})"
    return f"ANTI JOIN {relation} USING ({listed})"


class Unshared(NamedTuple):
    old: Rows
    new: Rows
    comparable: Rows
    """Those of `old` that are worth comparing. The others are slow to load, and were replaced."""


def without_shared_rows(old: Rows, new: Rows) -> Unshared:
    """Both, less the rows of a mirror's base that are in both. Any other pair is left as it is.

    A view of one parent must only repeat that parent.
    """
    is_mirror = old.match_by or new.match_by
    if len(old.parents) == 1 and old.view == new.view and not is_mirror:
        [old_source], [new_source] = old.parents.values(), new.parents.values()
        return without_shared_rows(old_source, new_source)
    is_same_base = old.match_by and new.match_by and old.parents["base"] == new.parents["base"]
    if not is_same_base:
        return Unshared(old, new, comparable=old)
    return Unshared(
        old=_added_and_among(new.parents.get("removed"), old),
        new=_added_and_among(old.parents.get("removed"), new),
        comparable=_added_and_among(None, old),
    )


def _added_and_among(lacked: Rows | None, rows: Rows) -> Rows:
    """A mirror's added rows, and those of its base that match one of `lacked`."""
    select = f"SELECT {', '.join(sql.identifier(column.name) for column in rows.columns)}"
    parents = dict(rows.parents)
    query = f"({select} FROM staging.base LIMIT 0)"
    if lacked:
        parents["lacked"] = lacked
        listed = ", ".join(map(sql.identifier, rows.match_by))
        query = f"{select} FROM staging.base SEMI JOIN staging.lacked USING ({listed})"
        if "removed" in parents:
            query += " " + unless_among("staging.removed", rows.match_by)
    if "added" in parents:
        query += f" UNION ALL {select} FROM staging.added"
    return Rows(columns=rows.columns, view=query, parents=parents)


class DamagedMirror(Exception):
    """Its record cannot be read."""


def find_mirror(store: Store, source: str) -> Mirror | None:
    document = store.shelf.read(names.of_mirror(source))
    mirror = decode(Mirror, document)
    if mirror is None and document is not None:
        raise DamagedMirror
    return mirror


def all_mirrors(store: Store) -> Iterator[tuple[str, Mirror | None]]:
    """Each with its name on the shelf. None for one that is damaged."""
    for item in list(store.shelf.items(names.MIRRORS)):
        if (document := store.shelf.read(item.name)) is not None:
            yield item.name, decode(Mirror, document)


def commit_mirror(store: Store, mirror: Mirror, earlier: Mirror | None) -> bool:
    """False if another than `earlier` is there, as when two machines do not share their locks."""
    files = [names.of_file(file) for file in mirror.contents.files()]
    store.recorded_files.update(files)
    if mirror.keeps_deleted:
        store.shelf.make_durable(files)
    is_committed = False

    def changed(document: bytes | None) -> bytes:
        nonlocal is_committed
        present = decode(Mirror, document)
        # A bucket may have taken an attempt whose answer was lost.
        expected = (earlier and earlier.revision, mirror.revision)
        is_committed = present is None or present.revision in expected
        return encode(mirror if is_committed or present is None else present)

    store.shelf.update(names.of_mirror(mirror.source), changed, durable=True)
    return is_committed
