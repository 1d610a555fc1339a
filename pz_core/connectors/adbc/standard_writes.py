"""The writes of a database that speaks standard SQL."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from pz_core import sql
from pz_core.connectors.adbc import standard_types
from pz_core.connectors.adbc.connection import Connection
from pz_core.connectors.adbc.leftovers import Leftovers, OldRows
from pz_core.connectors.adbc.standard import NO_ROWS, StandardReads
from pz_core.connectors.adbc.vendors import Vendor
from pz_core.connectors.api import Descriptions, Stage, WriteOptions
from pz_core.connectors.databases.round_trips import same_json, same_number
from pz_core.connectors.databases.tables import Alteration, Table, TableColumn
from pz_core.errors import Code, ConnectorError

_EVERY_ROW = "1 = 1"  # BigQuery takes no DELETE without a WHERE.


class StandardDialect(StandardReads):
    def __init__(self, connection: Connection, vendor: Vendor, leftovers: Leftovers) -> None:
        super().__init__(connection, vendor)
        self.keeps_comments = vendor.keeps_comments
        self.transport.ingest_options = vendor.ingest_options
        self._leftovers = leftovers
        self._loading = ""

    def describe(self, table: Table) -> list[TableColumn] | None:
        columns = self.describe_source(table, None)
        has_decimals = any(each.native.startswith(("DECIMAL", "numeric")) for each in columns or ())
        if not (columns and has_decimals and self.vendor.sized_decimals):
            return columns
        schema, _, name = str(table).rpartition(".")
        prefix = f"{self.relation(Table(None, schema))}." if schema else ""
        query = self.vendor.sized_decimals.format(schema=prefix, table=self.constant(name))
        declared: dict[str, str] = dict(self.transport.execute(query))
        return [standard_types.with_declared_size(each, declared[each.name]) for each in columns]

    def take_turn(self, table: Table) -> None:
        """Standard SQL has no lock. Writes that share a state take turns by its locks."""

    # Definitions.

    def native_type(self, column: sql.Column, stage: Stage, *, is_key: bool) -> str:
        return standard_types.native_type(column.type, self.vendor)

    def create(self, table: Table, natives: Mapping[str, str], keys: Sequence[str]) -> None:
        """Only the table of tokens has a key. It does without, and has the vendor's own text."""
        if keys:
            natives = dict.fromkeys(natives, standard_types.native_type("VARCHAR", self.vendor))
        super().create(table, self._with_stored_names(natives), keys=())

    def create_described(
        self, table: Table, natives: Mapping[str, str], keys: Sequence[str], texts: Descriptions
    ) -> None:
        super().create_described(table, self._with_stored_names(natives), keys, texts)
        if self.describe(table) is None:  # A server that only reads may take any statement.
            message = f"the database took the statement that creates {table}, and made no table"
            raise ConnectorError(Code.REFUSED, message, "see whether it can be written to at all")

    def _with_stored_names(self, natives: Mapping[str, str]) -> dict[str, str]:
        return {self.as_stored(name): native for name, native in natives.items()}

    def add_column(self, table: Table, name: str, native: str, texts: Descriptions) -> None:
        super().add_column(table, self.as_stored(name), native, texts)

    def rehearse_create(
        self, table: Table, natives: Mapping[str, str], keys: Sequence[str]
    ) -> None:
        """It could not be undone."""

    # The rows.

    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        name = sql.identifier(staged.name)
        return f"{name}::VARCHAR" if standard_types.goes_as_text(staged.type) else name

    def refuse_unsendable(
        self, table: Table, staged: sql.Column, column: TableColumn, rows: str, stage: Stage
    ) -> None:
        if standard_types.has_several_types(staged.type):
            message = f"the column '{staged.name}' is {staged.type}, which a driver may change"
            raise ConnectorError(Code.INEXACT, message, "cast it to JSON, or to one of its types")

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        if column.type == "JSON":
            return same_json(sent, kept)
        return column.type in (None, "FLOAT", "DOUBLE") and same_number(sent, kept)

    def carrier(self, staged: sql.Column, column: TableColumn) -> TableColumn:
        if self.vendor.needs_text_columns and standard_types.goes_as_text(staged.type):
            return column._replace(type="VARCHAR")
        return column

    def create_loading_table(
        self, name: str, table: Table, carriers: Sequence[TableColumn]
    ) -> Table:
        values = [self.quote(each.name) for each in carriers]
        if self.vendor.needs_text_columns:
            values = [
                "CAST(NULL AS VARCHAR)" if each.type == "VARCHAR" else value
                for value, each in zip(values, carriers, strict=True)
            ]
        empty = f"SELECT {self.loading_columns(values)} FROM {self.relation(table)} WHERE {NO_ROWS}"
        self._loading = self.as_stored(name)
        if self.vendor.has_temporary_tables:
            loading = Table(None, self._loading)
            self.transport.execute(f"CREATE TEMPORARY TABLE {self.relation(loading)} AS {empty}")
            return loading
        loading = self.table_beside(table, self._loading)
        self._create_beside(loading, self.vendor.loading_table_options, empty)
        return loading

    def _create_beside(self, table: Table, options: str, query: str) -> None:
        relation = self.relation(table)
        self.transport.connection.update(f"CREATE TABLE {relation}{options} AS {query}")
        self._leftovers.tables.append(relation)

    def send_ahead(
        self, table: Table, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> str:
        query = super().send_ahead(table, columns, rows, stage)
        self.transport.begin_changes()
        if self.transport.lacks_transactions:
            stage.warn(
                Code.NOT_SUPPORTED,
                f"this driver has no transactions, so after a crash {table} may get an append's "
                "rows twice, and while a replace runs it shows none",
                "see that nothing reads the table during a replace, and that repeated rows do no "
                "harm; or use a server that has transactions",
            )
        return query

    def delete(self, table: Table, condition: str | None) -> None:
        rows = f"FROM {self.relation(table)} WHERE {condition or _EVERY_ROW}"
        if self.transport.lacks_transactions:
            copy = self.table_beside(table, f"{self._loading}_old")
            self._create_beside(copy, "", f"SELECT * {rows}")
            self._leftovers.old_rows = OldRows(
                table=self.relation(table),
                rows=rows,
                copy=self.relation(copy),
                are_needed=lambda: self.transport.is_half_done,
            )
        self.transport.execute(f"DELETE {rows}")

    # No merge is offered, and `schema_policy: follow` is refused before it would come to these.

    def refuse_unsupported(self, options: WriteOptions) -> None:
        if options.schema_policy == "follow":
            message = "through this driver, pz cannot drop or retype a column as `follow` would"
            hint = "write schema_policy: 'additive', and make other changes yourself"
            raise ConnectorError(Code.NOT_SUPPORTED, message, hint)

    def differs(self, columns: Sequence[TableColumn]) -> str:
        raise NotImplementedError

    def duckdb_type(self, native: str) -> str | None:
        raise NotImplementedError

    def alter_columns(self, table: Table, alteration: Alteration) -> None:
        raise NotImplementedError

    def unique_keys(self, table: Table) -> list[list[str]]:
        raise NotImplementedError

    def keeping_views(self, table: Table, alteration: Alteration) -> AbstractContextManager[None]:
        raise NotImplementedError
