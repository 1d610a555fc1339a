"""A MySQL table that is being written."""

from collections.abc import Iterable, Sequence

from pz_core import sql
from pz_core.connectors.databases.destination import INCOMING, Destination, Reference
from pz_core.connectors.databases.mysql import catalog, round_trips, types
from pz_core.connectors.databases.mysql.session import MySqlSession
from pz_core.connectors.databases.server import misfit
from pz_core.connectors.databases.session import TableColumn, where
from pz_core.connectors.databases.spool import BATCH_ROWS
from pz_core.connectors.values.fitting import refuse_any
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError

_STATEMENT_CHARACTERS = 500_000
_UNSAFE_FOR_REPLICAS = 1592
_INDEX_BYTES, _INDEX_COLUMNS = 3072, 16
_SHORT_KEY_BYTES = {"INTEGER": 4, "DATE": 3, "SMALLINT": 2, "TINYINT": 1, "BOOLEAN": 1}
_ROW_NUMBER = f"{catalog.ROW_NUMBER} BIGINT UNSIGNED NOT NULL AUTO_INCREMENT"
# The usual ones ignore case and accents, and even utf8mb4_bin ignores trailing spaces.
_EXACT_COLLATIONS = ("utf8mb4_0900_bin", "utf8mb4_nopad_bin", "utf8mb4_bin")


class MySqlDestination(Destination[MySqlSession]):
    latest_rows = " LOCK IN SHARE MODE"

    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        return types.native_type(column.type, self._exact_collation() if is_key else None)

    def _exact_collation(self) -> str:
        rows = self.session.execute("SHOW COLLATION LIKE 'utf8mb4%bin'")
        known = {row[0] for row in rows}
        return next(name for name in _EXACT_COLLATIONS if name in known)

    def create(self, columns: Sequence[tuple[str, str]], keys: Sequence[str]) -> None:
        quote, natives = self.session.quote, dict(columns)
        definitions = [f"{quote(name)} {native}" for name, native in columns]
        texts = [key for key in keys if natives[key].startswith("VAR")]
        has_primary_key = bool(keys) and _fit_an_index([natives[key] for key in keys])
        if has_primary_key:
            definitions.append(f"PRIMARY KEY ({', '.join(map(quote, keys))})")
        elif keys:
            # An index of the texts' beginnings cannot be unique, which a merge does not need.
            parts = [f"{quote(key)}(32)" if key in texts else quote(key) for key in keys]
            definitions.append(f"INDEX ({', '.join(parts[:_INDEX_COLUMNS])})")
        if not has_primary_key and self._requires_primary_key():
            definitions.append(f"{_ROW_NUMBER} INVISIBLE PRIMARY KEY")
        engine = "" if self._default_engine_has_transactions() else " ENGINE = InnoDB"
        self.session.execute(
            f"CREATE TABLE IF NOT EXISTS {self.relation} ({', '.join(definitions)}){engine}"
        )

    def _requires_primary_key(self) -> bool:
        names = "'sql_require_primary_key', 'innodb_force_primary_key'"
        settings = self.session.execute(f"SHOW VARIABLES WHERE variable_name IN ({names})")
        return any(value == "ON" for _, value in settings)

    def _default_engine_has_transactions(self) -> bool:
        engine = "information_schema.engines WHERE engine = @@default_storage_engine"
        return self.session.execute(f"SELECT transactions FROM {engine}") == [("YES",)]

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        return round_trips.doubtful_texts(staged, column, rows)

    def round_trip(self, column: TableColumn, texts: Sequence[str]) -> Iterable[tuple[str, str]]:
        return round_trips.round_trip(self.session, self.table, column, texts)

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        return round_trips.is_same(column, sent, kept)

    def refuse_unsendable(self, staged: sql.Column, column: TableColumn, rows: str) -> None:
        if staged.type in ("DOUBLE", "FLOAT") or is_moment(staged.type):
            refuse_any(self.stage, rows, column.name, "NOT isfinite(v)", "MySQL")
        if column.native.startswith("timestamp") and not column.is_nullable:
            nulls = f"FROM {rows} WHERE {sql.identifier(column.name)} IS NULL"
            if sql.fetch_value(self.stage.db, f"SELECT EXISTS ({nulls})"):
                # Some servers would store the present time.
                message = f"'{column.name}' is NOT NULL in {self.table}, and a row has no value"
                raise ConnectorError(Code.REFUSED, message, "give it a value, or leave the row out")

    def load(self, relation: str, columns: Sequence[TableColumn], rows: str) -> int:
        staged = sql.columns_of(self.stage.db, rows)
        values = ", ".join(types.incoming(sql.identifier(name), type_) for name, type_ in staged)
        opening = f"INSERT INTO {relation} ({self.listed(columns)}) VALUES"
        result = self.stage.db.execute(f"SELECT concat_ws(',', {values}) FROM {rows}")
        pending: list[str] = []
        size = count = 0
        while batch := result.fetchmany(BATCH_ROWS):
            count += len(batch)
            for (row,) in batch:
                pending.append(row)
                if (size := size + len(row)) > _STATEMENT_CHARACTERS:
                    self._insert_exactly(opening, pending)
                    pending, size = [], 0
        if pending:
            self._insert_exactly(opening, pending)
        return count

    def _insert_exactly(self, opening: str, rows: list[str]) -> None:
        """Even in strict mode, some values are rounded or trimmed with only a note."""
        for _, number, text in self.session.warnings_of(f"{opening} ({'),('.join(rows)})"):
            if number != _UNSAFE_FOR_REPLICAS:
                raise misfit(f"MySQL would change a value: {text}")

    def create_incoming(self, columns: Sequence[TableColumn]) -> None:
        # A server that requires a primary key does so of temporary tables too.
        key = f"({_ROW_NUMBER} PRIMARY KEY)" if self._requires_primary_key() else ""
        empty = f"SELECT {self.listed(columns)} FROM {self.relation} LIMIT 0"
        self.session.execute(f"CREATE TEMPORARY TABLE {INCOMING} {key} {empty}")

    def update(self, matching: str, names: Sequence[str]) -> int:
        changes = ", ".join(f"t.{name} = s.{name}" for name in names)
        return self.session.change(
            f"UPDATE {self.relation} AS t JOIN {INCOMING} AS s ON {matching} SET {changes}"
        )

    def references(self) -> Sequence[Reference]:
        return catalog.references(self.session, self.table)

    def bar_new_references(self, condition: str | None) -> None:
        self.session.execute_if_allowed(
            f"SELECT count(*) FROM {self.relation}{where(condition)} FOR UPDATE"
        )

    def delete(self, condition: str | None) -> None:
        statement = f"DELETE FROM {self.relation}{where(condition)}"
        if catalog.shows_every_reference(self.session, self.table):
            self.session.execute(statement)
            return
        # Once on trial, so that a key which forbids it does, and again with no key acting.
        self.session.execute("SAVEPOINT pz_trial")
        if self.session.change(statement) == 0:
            return
        self.session.execute("ROLLBACK TO pz_trial")
        self.session.execute("SET @pz_checks = @@foreign_key_checks, foreign_key_checks = 0")
        self.session.execute(statement)
        self.session.execute("SET foreign_key_checks = @pz_checks")
        self.stage.warn(
            Code.ACCESS_DENIED,
            f"this user cannot see which tables reference {self.table}. Their rows were left "
            "alone, and may refer to rows that are gone",
            "grant it REFERENCES on the whole database, and SHOW VIEW if this is a view",
        )


def _fit_an_index(natives: Sequence[str]) -> bool:
    return len(natives) <= _INDEX_COLUMNS and sum(map(_key_bytes, natives)) <= _INDEX_BYTES


def _key_bytes(native: str) -> int:
    """The most that a new column of this type takes in an index."""
    kind, sizes = types.split_native(native)
    if kind in ("VARCHAR", "CHAR"):
        return 4 * sizes[0]
    return sizes[0] if kind in ("VARBINARY", "DECIMAL") else _SHORT_KEY_BYTES.get(kind, 8)
