"""One transaction in an attached DuckDB file."""

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.session import Rows, Selection, Session, Table, TableColumn


class DuckDbSession(Session):
    def __init__(self, stage: Stage, catalog: str) -> None:
        super().__init__(stage)
        self.catalog = catalog

    def execute(self, statement: str) -> Rows:
        return self.stage.db.execute(statement).fetchall()

    def change(self, statement: str) -> int:
        return int(sql.fetch_value(self.stage.db, statement))

    def differs(self, one: str, other: str) -> str:
        return f"encode({one}::VARCHAR) IS DISTINCT FROM encode({other}::VARCHAR)"

    def relation(self, table: Table) -> str:
        return f"{self.catalog}.{self.quote(table.schema or 'main')}.{self.quote(table.name)}"

    def defaults(self, table: Table) -> dict[str, str | None]:
        """Each column, with the SQL of its default."""
        described = self.execute(f"DESCRIBE {self.relation(table)}")
        return {name: default for name, _, _, _, default, _ in described}

    def describe(self, table: Table) -> list[TableColumn] | None:
        # Listing the views is slow, since it makes DuckDB define all of its own.
        if not (self._is_listed(table, "table") or self._is_listed(table, "view")):
            return None
        defaults = self.defaults(table)
        return [
            TableColumn(name, type_, type_, has_default=defaults.get(name) is not None)
            for name, type_ in sql.columns_of(self.stage.db, self.relation(table))
        ]

    def _is_listed(self, table: Table, kind: str) -> bool:
        name = sql.literal([self.catalog, (table.schema or "main").lower(), table.name.lower()])
        known = f"duckdb_{kind}s() WHERE [database_name, lower(schema_name), lower({kind}_name)]"
        return bool(self.execute(f"SELECT 1 FROM {known} = {name}"))

    def fetch(self, selection: Selection, declared: dict[str, str] | None) -> None:
        query = selection.query([self.quote(column.name) for column in selection.columns])
        self.execute(f"CREATE TABLE {self.stage.relation} AS {query}")
