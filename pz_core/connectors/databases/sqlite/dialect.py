"""SQLite's SQL."""

from collections.abc import Iterable, Sequence
from datetime import date

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage, Value
from pz_core.connectors.databases.dialect import Dialect, are_times
from pz_core.connectors.databases.round_trips import same_number, values_unless
from pz_core.connectors.databases.sqlite import catalog, read, types
from pz_core.connectors.databases.sqlite.functions import utc_text
from pz_core.connectors.databases.sqlite.key_spellings import respell_incoming_keys
from pz_core.connectors.databases.sqlite.transport import SqliteTransport
from pz_core.connectors.databases.tables import ForeignKey, SourceQuery, Table, TableColumn
from pz_core.connectors.values.destination import refuse_any
from pz_core.errors import Code

_TRIAL = "_pz_trial"


class SqliteDialect(Dialect[SqliteTransport]):
    def __init__(self, transport: SqliteTransport) -> None:
        super().__init__(transport)
        self._known_traits: dict[Table, catalog.Traits] = {}

    def _traits(self, table: Table) -> catalog.Traits:
        if table not in self._known_traits:
            self._known_traits[table] = catalog.traits(self.transport, table)
        return self._known_traits[table]

    def describe(self, table: Table) -> list[TableColumn] | None:
        return catalog.columns(self.transport, table)

    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        read.fetch(self.transport, query, declared, stage)

    def native_type(self, column: sql.Column, stage: Stage, *, is_key: bool) -> str:
        return types.native_type(column, stage)

    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        return types.sendable(sql.identifier(staged.name), staged.type, column)

    def differs(self, one: str, other: str) -> str:
        return f"{one} COLLATE BINARY IS NOT {other}"

    def take_turn(self, table: Table) -> None:
        """Nothing to wait for: the transaction has the whole file to itself."""

    # Names, constants and reads.

    def relation(self, table: Table) -> str:
        return self.quote(catalog.name_of(table))

    def constant(self, value: Value | str) -> str:
        if isinstance(value, date):
            return sql.literal(utc_text(str(value)))
        return sql.literal(value)

    def condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        name = self.quote(column.name)
        if are_times(bounds):
            # Times are text here, in spellings that do not sort alike.
            return bounds.condition(f"pz_utc({name})", self.constant)
        if not types.stores_numbers(column.native) or column.type != "BIGINT":
            return None
        return f"({bounds.condition(name, self.constant)} OR typeof({name}) = 'text')"

    # The statements of a write.

    def prepare_matching(
        self, table: Table, keys: Sequence[TableColumn], rows: str, stage: Stage
    ) -> None:
        respell_incoming_keys(self, table, keys, dict(sql.columns_of(stage.db, rows)))

    # Values that the database could change.

    def refuse_unsendable(
        self, table: Table, staged: sql.Column, column: TableColumn, rows: str, stage: Stage
    ) -> None:
        if staged.type in ("DOUBLE", "FLOAT"):
            refuse_any(stage, rows, column.name, "isnan(v)", "SQLite, which would store NULL")

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        is_safe = types.is_safe(staged.type, column)
        if is_safe is None:
            return None
        return values_unless(is_safe, column.name, rows, types.sendable("v", staged.type, column))

    def round_trip(
        self, table: Table, column: TableColumn, texts: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        empty = f"SELECT {self.quote(column.name)} FROM {self.relation(table)} LIMIT 0"
        self.transport.execute(f"CREATE TEMPORARY TABLE {_TRIAL} AS {empty}")
        self.transport.change_each(f"INSERT INTO {_TRIAL} VALUES (?)", [(text,) for text in texts])
        kept = self.transport.execute(f"SELECT * FROM {_TRIAL} ORDER BY _rowid_")
        self.transport.execute(f"DROP TABLE {_TRIAL}")
        return zip(texts, (str(value) for (value,) in kept), strict=True)

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        return same_number(sent, kept)

    def may_conflate(self, key: TableColumn) -> bool:
        return key.type is None or super().may_conflate(key)

    # What else a write can set off.

    def foreign_keys_to(self, table: Table) -> Sequence[ForeignKey]:
        return catalog.foreign_keys_to(self.transport, table, is_view=self._traits(table).is_view)

    def may_discard_rows(self, table: Table) -> bool:
        traits = self._traits(table)
        return traits.has_trigger or traits.ignores_conflicts

    def count_redirected(self, table: Table) -> int:
        # An INSERT into a view reports no rows, whatever its trigger stores.
        return self.transport.total_changes() if self._traits(table).is_view else 0

    def warn_of_overwriting(self, table: Table) -> None:
        if self._traits(table).replaces_on_conflict:
            message = f"{table} has ON CONFLICT REPLACE, so a row may take another's place"
            hint = "remove the clause, and write strategy: 'merge' with `keys`"
            self.transport.context.warn(Code.REFUSED, message, hint)
