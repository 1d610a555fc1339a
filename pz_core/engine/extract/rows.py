"""Small questions about the rows that a connector has staged, and small changes to them."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.api import Bounds
from pz_core.connectors.values.columns import find_column
from pz_core.engine.staging.windows import within
from pz_core.frozen import Frozen


class StagedRows(Frozen):
    db: sql.Database
    relation: str

    @property
    def columns(self) -> Sequence[sql.Column]:
        return sql.columns_of(self.db, self.relation)

    def is_empty(self) -> bool:
        return not self.db.execute(f"FROM {self.relation} LIMIT 1").fetchall()

    def is_untyped(self) -> bool:
        """Whether its columns are text only because there was no row to infer types from."""
        return {column.type for column in self.columns} == {"VARCHAR"} and self.is_empty()

    def has_row_within(self, bounds: Bounds) -> bool:
        # With no rows the column may be text, which cannot be compared with the bounds.
        return not self.is_empty() and self._has_row_where(within(bounds))

    def has_value_in(self, column: sql.Column) -> bool:
        return self._has_row_where(f"{sql.identifier(column.name)} IS NOT NULL")

    def _has_row_where(self, condition: str) -> bool:
        query = f"SELECT EXISTS (FROM {self.relation} WHERE {condition})"
        return bool(sql.fetch_value(self.db, query))

    def retype_empty(self, column: sql.Column, type_: str) -> None:
        """Give a type to a column that has no value."""
        name = sql.identifier(column.name)
        self.db.execute(f"ALTER TABLE {self.relation} ALTER {name} TYPE {type_} USING NULL")

    def keep_only(self, condition: str) -> None:
        self.db.execute(f"DELETE FROM {self.relation} WHERE ({condition}) IS NOT TRUE")


def column_named(name: str, columns: Sequence[sql.Column]) -> sql.Column:
    """The column that the user means by `name`. Raises if there is none."""
    types = dict(columns)
    found = find_column(name, list(types))
    return sql.Column(found, types[found])
