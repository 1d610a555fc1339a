"""The SQL of Postgres, with the reads and writes that go through psycopg."""

from collections.abc import Sequence
from contextlib import closing

import psycopg

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.postgres import binary, read, texts, types
from pz_core.connectors.databases.postgres.statements import PostgresSql, refuse_nul
from pz_core.connectors.databases.postgres.transport import PostgresTransport
from pz_core.connectors.databases.tables import SourceQuery, Table, TableColumn, no_columns

_MOST_ROWS_AS_TEXT = 50_000
"""For so few, importing Arrow takes longer than the binary format saves."""


class PostgresDialect(PostgresSql[PostgresTransport]):
    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        columns = texts.text_columns(query.columns, declared)
        files = self.transport.copy_out(query.select(read.select_list(columns)), stage)
        read.stage_files(files, columns, declared, stage)

    def refuse_unsendable(
        self, table: Table, staged: sql.Column, column: TableColumn, rows: str, stage: Stage
    ) -> None:
        # COPY refuses a NUL itself, so a plain text is searched only then, to name the value.
        if column.native not in ("text", "character varying"):
            super().refuse_unsendable(table, staged, column, rows, stage)

    def copy_rows(
        self, target: str, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> int:
        try:
            return self._copy_rows(target, columns, rows, stage)
        except psycopg.errors.CharacterNotInRepertoire:
            for staged in sql.columns_of(stage.db, rows):
                refuse_nul(staged, rows, stage)
            raise

    def _copy_rows(
        self, target: str, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> int:
        values = binary.binary_values(sql.columns_of(stage.db, rows), columns)
        are_many = f"SELECT EXISTS (SELECT 1 FROM {rows} OFFSET {_MOST_ROWS_AS_TEXT})"
        if values is None or not sql.fetch_value(stage.db, are_many):
            return super().copy_rows(target, columns, rows, stage)
        with closing(binary.encoded(values, rows, stage)) as chunks:
            return self.transport.copy_chunks_in(target, "binary", chunks)

    def describe_result(self, query: str) -> list[TableColumn]:
        columns = self.transport.result_columns(query)
        if not columns:
            raise no_columns()
        formats = [f"format_type({each.type_oid}, {each.type_modifier})" for each in columns]
        [natives] = self.transport.execute(f"SELECT {', '.join(formats)}")
        return [
            TableColumn(column.name, native, types.duckdb_type(native))
            for column, native in zip(columns, natives, strict=True)
        ]
