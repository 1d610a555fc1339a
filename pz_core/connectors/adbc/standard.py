"""Standard SQL, with a vendor's few differences. It knows a table by its Arrow schema."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

from sqlglot import exp

from pz_core import sql
from pz_core.connectors.adbc import arrow, standard_types
from pz_core.connectors.adbc.bounds import of_type, widened
from pz_core.connectors.adbc.connection import Connection
from pz_core.connectors.adbc.dialect import AdbcDialect, load_numbered
from pz_core.connectors.adbc.failures import DriverError
from pz_core.connectors.adbc.transactions import LateTransport
from pz_core.connectors.adbc.vendors import Vendor
from pz_core.connectors.api import Bounds, LoadInFull, Stage, Value
from pz_core.connectors.databases.dialect import are_times
from pz_core.connectors.databases.tables import Marker, SourceQuery, Table, TableColumn
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment

NO_ROWS = "1 = 0"


class StandardReads(AdbcDialect[LateTransport]):
    def __init__(self, connection: Connection, vendor: Vendor) -> None:
        super().__init__(LateTransport(connection))
        self.vendor = vendor

    def start(self, *, writes: bool) -> None:
        for setting in self.vendor.settings:
            self.transport.execute(setting)

    # Names and constants.

    def quote(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.vendor.name)

    def as_stored(self, name: str) -> str:
        """A plain name in lower case means what it would without quotes. Any other is exact."""
        is_plain = re.fullmatch(r"[a-z_][a-z0-9_$]*", name)
        return name.upper() if is_plain and self.vendor.folds_to_upper_case else name

    def relation(self, table: Table) -> str:
        """It may have a catalog too, which leaves a dot in its name."""
        return ".".join(self.quote(self.as_stored(part)) for part in str(table).split("."))

    def table_beside(self, table: Table, name: str) -> Table:
        schema, _, _ = str(table).rpartition(".")
        return Table(schema or None, name)

    def constant(self, value: Value | str) -> str:
        if isinstance(value, str):
            return exp.Literal.string(value).sql(self.vendor.name)
        if isinstance(value, Decimal):
            return self.vendor.decimal_constant.format(text=f"{value:f}")
        if not isinstance(value, date):
            return str(value)
        type_ = "DATE"
        if isinstance(value, datetime):
            type_ = TIMESTAMPTZ if value.tzinfo else "TIMESTAMP"
        native = standard_types.native_type(type_, self.vendor)
        return self.vendor.time_constant.format(type=native, text=value)

    # Bounds. They are constants, since a driver binds few types, and some then buffer the result.

    def condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        if column.type in ("FLOAT", "DOUBLE"):  # Its digits depend on who prints them.
            return None
        if are_times(bounds) and column.type and is_moment(column.type):
            bounds = of_type(bounds, column.type)
        return super().condition(bounds, column)

    def source_condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        return self.condition(bounds if self.vendor.name else widened(bounds), column)

    # Reads.

    def describe(self, table: Table) -> list[TableColumn] | None:
        return self.describe_source(table, None)

    def describe_source(
        self, table: Table, declared: Collection[str] | None
    ) -> list[TableColumn] | None:
        try:
            return self.describe_result(f"SELECT * FROM {self.relation(table)} WHERE {NO_ROWS}")
        except DriverError as error:
            # What is missing may be another table, below a view.
            is_named = any(
                re.search(rf"(?<!\w){re.escape(part)}(?!\w)", str(error), re.I)
                for part in str(table).split(".")
            )
            if error.is_missing and is_named:
                return None
            raise

    def describe_result(self, query: str) -> list[TableColumn]:
        return arrow.described(self.transport.schema_of(query))

    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        values = list(map(self._readable, query.columns))
        if query.limit == 0:
            query = replace(query, condition=NO_ROWS, limit=None)
        elif query.condition and not self.vendor.name:
            # With no limit, since one row within wider bounds may lie outside the true ones.
            query = replace(query, condition=self._if_understood(query, stage), limit=None)
        with stage.aside() as raw:
            self.transport.copy_out(query.select(values), raw)
            fetched = [column.type for column in sql.columns_of(stage.db, raw.relation)]
            columns = list(map(standard_types.raw_column, query.columns, fetched))
            load_numbered(raw.relation, columns, ["{0}"] * len(columns), declared, stage)

    def _readable(self, column: TableColumn) -> str:
        name = self.quote(column.name)
        if column.type and self.vendor.overflows_intervals:
            type_ = standard_types.with_intervals_as_text(column.type)
            if type_ != column.type:
                return f"CAST({name} AS {type_}) AS {name}"
        return name

    def _if_understood(self, query: SourceQuery, stage: Stage) -> str | None:
        """Its condition, unless the database refuses that. The engine filters the rows again."""
        try:
            self.transport.schema_of(replace(query, limit=None).select(["*"], NO_ROWS))
        except DriverError as error:
            if error.is_broken:
                raise
            stage.notify(f"read every row, since the database refused {query.condition}")
            return None
        return query.condition

    def change_counters(self, table: Table) -> None:
        return None

    def checksum(self, relation: str, columns: Sequence[TableColumn]) -> object:
        rows = f"SELECT {self.column_list(columns)} FROM {relation}"
        if self.vendor.checksum is None:
            return self.checksum_of_all(rows)
        return self.transport.execute(
            f"SELECT count(*), {self.vendor.checksum} FROM ({rows}) AS pz_row"
        )

    # What a mirror compares: the values themselves, since no text of them is known to be exact.

    def primary_key(self, table: Table) -> list[str]:
        """None is taken on trust, since a warehouse does not enforce it."""
        return []

    def exact_text(self, column: TableColumn) -> Marker:
        return Marker(self.quote(column.name), column.native, column.type or "VARCHAR")

    def key_constant(self, column: TableColumn, text: str) -> str:
        type_ = column.type or "DECIMAL"
        if type_ in ("VARCHAR", "UUID"):
            return self.constant(text)
        if is_number(type_) and type_ not in ("FLOAT", "DOUBLE"):
            return self.constant(Decimal(text) if "." in text else int(text))
        if is_moment(type_) and re.fullmatch(r"\d{4}-[^.(]*(\.\d{1,6}(\+00)?)?", text):
            return self.constant((date if type_ == "DATE" else datetime).fromisoformat(text))
        raise LoadInFull(f"a query cannot name a key of the type {column.native}")

    def has_key_among(self, keys: Sequence[TableColumn], texts: Sequence[Sequence[str]]) -> str:
        """Column by column, which any database takes. A few more rows do a mirror no harm."""
        tests = []
        for key, wanted in zip(keys, zip(*texts, strict=True), strict=True):
            constants = (self.key_constant(key, text) for text in dict.fromkeys(wanted))
            tests.append(f"{self.quote(key.name)} IN ({', '.join(constants)})")
        return f"({' AND '.join(tests)})"

    def longest_condition(self) -> int:
        return 900_000  # Snowflake and BigQuery take a statement of about a megabyte.
