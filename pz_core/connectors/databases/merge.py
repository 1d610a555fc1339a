"""Merges rows into a table. It needs no unique index, and leaves a row's other columns alone."""

from collections.abc import Sequence

from pz_core.connectors.databases.destination import Destination, FittedRows
from pz_core.connectors.databases.foreign_keys import refuse_cascading_update
from pz_core.connectors.databases.tables import INCOMING, TableColumn
from pz_core.errors import Code, ConnectorError


def merge(destination: Destination, rows: FittedRows, keys: Sequence[TableColumn]) -> None:
    dialect, stage = destination.dialect, destination.stage
    dialect.require_distinct_keys(keys, rows.subquery, stage)
    destination.fill_incoming(rows)
    dialect.prepare_matching(destination.table, keys, rows.subquery, stage)
    steps = _Merge(destination, keys)
    steps.refuse_conflated_keys()
    steps.update_matched([column for column in rows.columns if column not in keys])
    steps.insert_unmatched(rows.columns)


class _Merge:
    """In each statement, `s` is a row of INCOMING and `t` is a row of the destination."""

    def __init__(self, destination: Destination, keys: Sequence[TableColumn]) -> None:
        self._destination = destination
        self._dialect = destination.dialect
        self._table = destination.table
        self._keys = keys
        names = [self._dialect.quote(key.name) for key in keys]
        self._matching = " AND ".join(f"t.{name} = s.{name}" for name in names)
        join = f"JOIN {destination.relation} AS t ON {self._matching}"
        self._matched = f"{INCOMING} AS s {join}"
        self._unmatched = f"{INCOMING} AS s LEFT {join} WHERE t.{names[0]} IS NULL"

    def refuse_conflated_keys(self) -> None:
        """Raise if the database takes two different keys for one.

        A collation may ignore case, accents or trailing spaces, and 30 days equal a month.
        """
        grouped = f"{INCOMING} GROUP BY {self._dialect.column_list(self._keys)}"
        repeated = self._dialect.transport.execute(
            f"SELECT 1 FROM {grouped} HAVING count(*) > 1 LIMIT 1"
        )
        loose = [key for key in self._keys if self._dialect.may_conflate(key)]
        if repeated or self._any_would_change(loose):
            raise ConnectorError(
                Code.DUPLICATE_KEY,
                f"two keys that differ are equal in {self._table}, under the type or "
                f"collation of ({', '.join(key.name for key in self._keys)})",
                "make the keys agree in SQL, as with lower() or trim(), or give the column a "
                "collation that tells them apart",
            )

    def update_matched(self, columns: Sequence[TableColumn]) -> None:
        for column in columns:
            if not column.is_updatable and self._any_would_change([column]):
                raise ConnectorError(
                    Code.REFUSED,
                    f"a row of {self._table} has another '{column.name}', "
                    "which is GENERATED ALWAYS and cannot be updated",
                    "leave that column out of the query, or make it the key of the merge",
                )
        updatable = [column for column in columns if column.is_updatable]
        if not updatable:
            return
        refuse_cascading_update(self._destination, updatable, self._matching)
        updated = self._dialect.update(self._table, updatable, self._matching)
        # A trigger may well skip an update that would change nothing.
        if (
            self._dialect.may_discard_rows(self._table)
            and updated < self._count(self._matched)
            and self._any_would_change(updatable)
        ):
            self._destination.warn_of_discarded("passed over an update")

    def insert_unmatched(self, columns: Sequence[TableColumn]) -> None:
        values = ", ".join(f"s.{self._dialect.quote(column.name)}" for column in columns)
        self._dialect.insert(self._table, columns, f"SELECT {values} FROM {self._unmatched}")
        if self._dialect.may_discard_rows(self._table):
            missing = self._count(self._unmatched)
            if missing:
                self._destination.warn_of_discarded(f"kept out {missing:,} of the rows")

    def _any_would_change(self, columns: Sequence[TableColumn]) -> bool:
        """Whether a matched row has another value than its incoming row in any of these."""
        if not columns:
            return False
        names = [self._dialect.quote(column.name) for column in columns]
        differs = " OR ".join(self._dialect.differs(f"t.{name}", f"s.{name}") for name in names)
        return self._count(f"{self._matched} WHERE {differs}") > 0

    def _count(self, rows: str) -> int:
        [(count,)] = self._dialect.transport.execute(f"SELECT count(*) FROM {rows}")
        return int(count)
