"""The SQL of Postgres, with the reads that go through psycopg."""

from pz_core.connectors.api import Stage
from pz_core.connectors.databases.postgres import read, texts, types
from pz_core.connectors.databases.postgres.statements import PostgresSql
from pz_core.connectors.databases.postgres.transport import PostgresTransport
from pz_core.connectors.databases.tables import SourceQuery, TableColumn, no_columns


class PostgresDialect(PostgresSql[PostgresTransport]):
    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        columns = texts.text_columns(query.columns, declared)
        file = self.transport.copy_out(query.select(read.select_list(columns)), stage)
        read.stage_files([file], columns, declared, stage)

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
