"""A table in a DuckDB file that is being written."""

from collections.abc import Iterator, Sequence

from pz_core import sql
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.duckdb.session import DuckDbSession
from pz_core.connectors.databases.sequences import IdSequence, furthest_id
from pz_core.connectors.databases.session import TableColumn
from pz_core.connectors.values.nesting import UNTYPED
from pz_core.errors import Code


class DuckDbDestination(Destination[DuckDbSession]):
    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        return "VARCHAR" if column.type == UNTYPED else column.type

    def create(self, columns: Sequence[tuple[str, str]], keys: Sequence[str]) -> None:
        if self.table.schema:
            schema = f"{self.session.catalog}.{self.session.quote(self.table.schema)}"
            self.session.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        super().create(columns, keys)

    def load(self, relation: str, columns: Sequence[TableColumn], rows: str) -> int:
        return self.session.change(f"INSERT INTO {relation} BY NAME FROM {rows}")

    def advance_sequences(self, columns: Sequence[TableColumn], rows: str) -> None:
        for sequence, upcoming in self._sequences():
            taken = furthest_id(self.stage, sequence, columns, rows)
            if taken is None or (steps := (taken - upcoming) // sequence.step) < 0:
                continue
            if sequence.is_too_far(taken):
                hint = "if it is an ordinary id, move the sequence with setval()"
                self.stage.warn(Code.REFUSED, sequence.left_behind(taken), hint)
                continue
            name = sql.literal(f"{self.session.catalog}.{sequence.name}")
            self.session.execute(f"SELECT setval({name}, {upcoming + steps * sequence.step})")
            self.stage.notify(sequence.moved(taken))

    def _sequences(self) -> Iterator[tuple[IdSequence, int]]:
        """Each that is a column's default, with the id that it would give next."""
        defaults = self.session.defaults(self.table)
        own_schema = self.table.schema or "main"
        for schema, name, step, least, greatest, start, last in self.session.execute(
            "SELECT schema_name, sequence_name, increment_by, min_value, max_value, start_value, "
            f"last_value FROM duckdb_sequences() WHERE database_name = '{self.session.catalog}'"
        ):
            spellings = [f"nextval('{schema}.{name}')".lower()]
            if schema.lower() in (own_schema.lower(), "main"):
                spellings.append(f"nextval('{name}')".lower())
            full_name = f"{sql.identifier(schema)}.{sql.identifier(name)}"
            for column, default in defaults.items():
                if default and default.replace('"', "").lower() in spellings:
                    sequence = IdSequence(column, full_name, step, least, greatest)
                    yield sequence, start if last is None else last + step
