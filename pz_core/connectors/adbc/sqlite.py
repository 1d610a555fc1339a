"""SQLite through its ADBC driver.

That driver gives a column the type of its first rows. It then rounds a long integer among reals,
cuts a real among texts to seven digits, and fails at a text after many NULLs. So each value is
fetched in a form that has one type, and is never NULL.
"""

import uuid
from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.adbc.connection import Connection
from pz_core.connectors.adbc.dialect import AdbcDialect
from pz_core.connectors.adbc.failures import DriverError
from pz_core.connectors.adbc.transport import AdbcTransport
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.sqlite import read, types
from pz_core.connectors.databases.sqlite.session import SqliteSession
from pz_core.connectors.databases.sqlite.statements import SqliteSql
from pz_core.connectors.databases.tables import SourceQuery, Table, TableColumn
from pz_core.connectors.values.numbers import is_number

_TAGGED = (
    "CASE typeof({0}) WHEN 'null' THEN 'n' WHEN 'real' THEN {real} "
    "WHEN 'blob' THEN 't' || hex({0}) ELSE 't' || {0} END"
)
_REAL = "CASE typeof({0}) WHEN 'real' THEN {0} ELSE 0.5 END"
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_LONGEST_WAIT_MILLISECONDS = 2**31 - 1


class SqliteTransport(AdbcTransport, SqliteSession):
    def begin(self) -> None:
        self.connection.begin()
        # The driver's transaction would fail at its first change if another had written since.
        self.execute("COMMIT")
        self.execute("BEGIN EXCLUSIVE")

    def total_changes(self) -> int:
        [(count,)] = self.execute("SELECT total_changes()")
        return int(count)

    def tables_read_by(self, query: str) -> list[str]:
        steps = self.execute(f"EXPLAIN {query}")
        pages = ", ".join(str(page) for _, opcode, _, page, *_ in steps if opcode == "OpenRead")
        names = f"SELECT DISTINCT tbl_name FROM sqlite_master WHERE rootpage IN ({pages})"
        return [name for (name,) in self.execute(f"{names} ORDER BY 1")]

    def can_run(self, query: str) -> bool:
        try:
            self.execute(query)
        except DriverError:
            return False
        return True


class SqliteDialect(AdbcDialect[SqliteTransport], SqliteSql[SqliteTransport]):
    def __init__(self, connection: Connection) -> None:
        super().__init__(SqliteTransport(connection))

    def start(self, *, writes: bool) -> None:
        patience = self.transport.connection.options.timeout.total_seconds() * 1000
        self.transport.execute(
            f"PRAGMA busy_timeout = {min(patience, _LONGEST_WAIT_MILLISECONDS):.0f}"
        )
        if writes:
            self.transport.execute("PRAGMA foreign_keys = ON")
        else:
            self.transport.connection.begin()

    def describe_source(self, table: Table, declared: object) -> list[TableColumn] | None:
        return self.describe(table)

    def describe_result(self, query: str) -> list[TableColumn]:
        """Only a view tells the declared types of a query's columns."""
        view = Table(None, f"_pz_query_{uuid.uuid4().hex}")
        self.transport.execute(f"CREATE TEMPORARY VIEW {view} AS {query}")
        return self.describe(view) or []

    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        stored = read.storage_classes(self.transport, query)
        values, texts = [], []
        for column, classes in zip(query.columns, stored, strict=True):
            name = self.quote(column.name)
            # A query that differs each time, such as a sample, may have a real that was not seen.
            real = "'r'" if "real" in classes else f"'r' || quote({name})"
            values.append(f"{_TAGGED.format(name, real=real)} AS {name}")
            tagged = f"c{len(values)}::VARCHAR"  # With no row, the driver calls it an integer.
            rest = f"substr({tagged}, 2)"
            number = f"{rest}::DOUBLE"
            if "real" in classes:  # As a number, since SQLite may not print it exactly.
                values.append(_REAL.format(name))
                number = f"c{len(values)}"
            texts.append(
                f"CASE left({tagged}, 1) WHEN 't' THEN {rest} WHEN 'r' THEN {number}::VARCHAR END"
            )
        rows = query.select([self.quote(column.name) for column in query.columns])
        # Without the OFFSET, SQLite would work a value out anew wherever it is named.
        once = f"SELECT * FROM ({rows}) LIMIT -1 OFFSET 0"
        with stage.aside() as raw:
            self.transport.copy_out(f"SELECT {', '.join(values)} FROM ({once})", raw)
            copied = read.Copied(raw.relation, texts, stored)
            read.stage_copied(self.transport, query, copied, declared, stage)

    def in_time_order(self, value: str) -> str:
        """As `constant` spells a time. SQLite's own functions would round it to a millisecond."""
        has_fraction = f"substr({value}, 20, 1) = '.'"
        zone = f"ltrim(substr({value}, 21), '0123456789')"
        digits = f"substr({value}, 21, length({value}) - 20 - length({zone}))"
        whole = f"CASE WHEN {has_fraction} THEN substr({value}, 1, 19) || {zone} ELSE {value} END"
        with_colon = (  # SQLite takes no offset such as +05 or +0530.
            f"CASE WHEN {value} GLOB '*:*[-+][0-9][0-9]' THEN {whole} || ':00' "
            f"WHEN {value} GLOB '*:*[-+][0-9][0-9][0-9][0-9]' "
            f"THEN substr({whole}, 1, length({whole}) - 2) || ':' || substr({value}, -2) "
            f"ELSE {whole} END"
        )
        fraction = f"substr(CASE WHEN {has_fraction} THEN {digits} ELSE '' END || '000000', 1, 6)"
        # Only a sum turns 24:00 into the next day.
        in_utc = f"datetime({with_colon}, '+0 seconds') || '.' || {fraction}"
        return f"CASE WHEN {value} GLOB '{_DAY}*' THEN {in_utc} END"

    def change_counters(self, table: Table) -> None:
        return None

    def checksum(self, relation: str, columns: Sequence[TableColumn]) -> object:
        values = ", ".join(f"quote({self.quote(column.name)})" for column in columns)
        return self.checksum_of_all(f"SELECT {values} FROM {relation}")

    def carrier(self, staged: sql.Column, column: TableColumn) -> TableColumn:
        """A column with no type is to get a number as a number, though it travels as text."""
        is_exact_number = is_number(staged.type) and staged.type not in ("DOUBLE", "FLOAT")
        if types.is_untyped(column.native) and is_exact_number:
            return column._replace(native="NUMERIC")
        return column

    def create_loading_table(
        self, name: str, table: Table, carriers: Sequence[TableColumn]
    ) -> Table:
        values = [
            "CAST(NULL AS NUMERIC)" if each.native == "NUMERIC" else self.quote(each.name)
            for each in carriers
        ]
        empty = f"SELECT {self.loading_columns(values)} FROM {self.relation(table)} LIMIT 0"
        self.transport.execute(f"CREATE TEMPORARY TABLE {name} AS {empty}")
        return Table(None, name)
