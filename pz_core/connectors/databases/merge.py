"""Merges rows into a table. It needs no unique index, and leaves a row's other columns alone."""

from collections.abc import Sequence

from pz_core.connectors.databases.destination import INCOMING, Destination
from pz_core.connectors.databases.foreign_keys import refuse_cascading_update
from pz_core.connectors.databases.session import Session, TableColumn
from pz_core.errors import Code, ConnectorError


def merge(
    destination: Destination[Session],
    columns: Sequence[TableColumn],
    keys: Sequence[TableColumn],
    rows: str,
) -> None:
    destination.require_distinct_keys(keys, rows)
    destination.create_incoming(columns)
    destination.load(INCOMING, columns, rows)
    destination.respell_incoming(keys, rows)
    destination.analyze_incoming()
    steps = _Merge(destination, keys)
    steps.refuse_conflated_keys()
    steps.update([column for column in columns if column not in keys])
    steps.insert(columns)


def warn_of_discarded(destination: Destination[Session], what: str) -> None:
    """No error, since the table's owner may have made it so on purpose."""
    message = f"a trigger, rule or policy of {destination.table} {what}"
    hint = "change that, or leave those rows out of the write"
    destination.stage.warn(Code.REFUSED, message, hint)


class _Merge:
    def __init__(self, destination: Destination[Session], keys: Sequence[TableColumn]) -> None:
        self._destination = destination
        self._session = destination.session
        self._keys = keys
        names = [self._session.quote(key.name) for key in keys]
        self._matching = " AND ".join(f"t.{name} = s.{name}" for name in names)
        joined = f"JOIN {destination.relation} AS t ON {self._matching}"
        self._matched = f"{INCOMING} AS s {joined}"
        self._unmatched = f"{INCOMING} AS s LEFT {joined} WHERE t.{names[0]} IS NULL"

    def refuse_conflated_keys(self) -> None:
        """A collation may ignore case, accents or trailing spaces, and 30 days equal a month."""
        grouped = f"{INCOMING} GROUP BY {self._destination.listed(self._keys)}"
        loose = [key for key in self._keys if self._destination.may_conflate(key)]
        repeated = self._session.execute(f"SELECT 1 FROM {grouped} HAVING count(*) > 1 LIMIT 1")
        if repeated or self._any_would_change(loose):
            raise ConnectorError(
                Code.DUPLICATE_KEY,
                f"two keys that differ are equal in {self._destination.table}, under the type or "
                f"collation of ({', '.join(key.name for key in self._keys)})",
                "make the keys agree in SQL, as with lower() or trim(), or give the column a "
                "collation that tells them apart",
            )

    def update(self, columns: Sequence[TableColumn]) -> None:
        for column in columns:
            if not column.is_updatable and self._any_would_change([column]):
                raise ConnectorError(
                    Code.REFUSED,
                    f"a row of {self._destination.table} has another '{column.name}', "
                    "which is GENERATED ALWAYS and cannot be updated",
                    "leave that column out of the query, or make it the key of the merge",
                )
        columns = [column for column in columns if column.is_updatable]
        if not columns:
            return
        names = [column.name for column in columns]
        refuse_cascading_update(self._destination, self._matching, names)
        updated = self._destination.update(self._matching, list(map(self._session.quote, names)))
        # A trigger may well skip an update that would change nothing.
        if (
            self._destination.may_discard_rows()
            and updated < self._count(self._matched)
            and self._any_would_change(columns)
        ):
            warn_of_discarded(self._destination, "passed over an update")

    def insert(self, columns: Sequence[TableColumn]) -> None:
        values = ", ".join(f"s.{self._session.quote(column.name)}" for column in columns)
        self._destination.insert_selected(columns, f"SELECT {values} FROM {self._unmatched}")
        if self._destination.may_discard_rows() and (missing := self._count(self._unmatched)):
            warn_of_discarded(self._destination, f"kept out {missing:,} of the rows")

    def _any_would_change(self, columns: Sequence[TableColumn]) -> bool:
        if not columns:
            return False
        names = [self._session.quote(column.name) for column in columns]
        differs = " OR ".join(self._session.differs(f"t.{name}", f"s.{name}") for name in names)
        return self._count(f"{self._matched} WHERE {differs}") > 0

    def _count(self, rows: str) -> int:
        [(count,)] = self._session.execute(f"SELECT count(*) FROM {rows}")
        return int(count)
