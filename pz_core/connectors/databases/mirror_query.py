"""The query of a mirrored table: its columns, and hidden copies of its key and its version."""

from collections.abc import Mapping, Sequence

from pz_core.connectors.api import HIDDEN
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.tables import Marker, SourceQuery, TableColumn, where
from pz_core.frozen import Frozen

VERSION = f"{HIDDEN}version"


class MirrorQuery(Frozen, kw_only=True):
    """The copies are in the database's own spelling, whatever types `columns` declares."""

    dialect: AnyDialect
    source: SourceQuery
    declared: Mapping[str, str] | None
    keys: Sequence[TableColumn]
    cursor: TableColumn | None = None
    version: Marker | None = None
    """What changes with a row. A table whose log is read needs none."""

    @property
    def key_markers(self) -> dict[str, Marker]:
        keys = enumerate(self.keys, 1)
        return {f"{HIDDEN}key{number}": self.dialect.marker(key) for number, key in keys}

    @property
    def markers(self) -> dict[str, Marker]:
        return self.key_markers | ({VERSION: self.version} if self.version else {})

    @property
    def types(self) -> dict[str, str] | None:
        """What `Dialect.fetch` is to take as declared."""
        hidden = {name: marker.type for name, marker in self.markers.items()}
        return {**self.declared, **hidden} if self.declared else None

    def rows(self, condition: str | None = None, also: Sequence[TableColumn] = ()) -> SourceQuery:
        """The query can be narrowed by the columns in `also`, which are not staged."""
        return self._query(self.source.columns, condition, also)

    def listing(self, condition: str | None = None) -> SourceQuery:
        """Only the hidden columns."""
        return self._query((), condition, ())

    def _query(
        self, columns: Sequence[TableColumn], condition: str | None, also: Sequence[TableColumn]
    ) -> SourceQuery:
        quote = self.dialect.quote
        values = [quote(name) for name in dict.fromkeys(each.name for each in (*columns, *also))]
        values += [f"{marker.sql} AS {quote(name)}" for name, marker in self.markers.items()]
        hidden = [TableColumn(name, each.native, each.type) for name, each in self.markers.items()]
        select = f"SELECT {', '.join(values)} FROM {self.source.relation}{where(condition)}"
        return SourceQuery(relation=f"({select}) AS pz_mirrored", columns=[*columns, *hidden])
