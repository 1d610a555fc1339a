"""Sends rows to a loading table, and reads them back to be sure that they have arrived.

A driver may misread a type, and a warehouse may round as it ingests, both with no error. Only the
values themselves can show that, whatever the driver is.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.adbc import arrow
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.tables import SourceQuery, Table, TableColumn
from pz_core.connectors.values.destination import inexact
from pz_core.connectors.values.differences import rows_differ
from pz_core.connectors.values.messages import shown
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

ROW_NUMBER = "pz_row"

_BATCH_VALUES = 1000


class LoadingTable(Frozen):
    dialect: AnyDialect
    table: Table
    destination: Table
    carriers: Sequence[TableColumn]
    """Its columns after ROW_NUMBER, under the names that they have in the destination."""
    stage: Stage

    def fill(self, rows: str) -> None:
        """Raises unless the table then holds exactly these rows."""
        quiet = replace(self.stage, notices=[], warnings=[])
        with quiet.aside() as sent, quiet.aside() as kept:
            self._number(rows, sent.relation)
            _, *columns = sql.columns_of(self.stage.db, sent.relation)
            count = self._send(columns, sent.relation)
            self.stage.meter.rewind()
            self._read_back(columns, kept)
            self._require_each_row_once(count, kept.relation)
            self._require_same_values(columns, sent.relation, kept.relation)

    def _number(self, rows: str, relation: str) -> None:
        """Store the rows with a number each, and as they are to come back."""
        staged = sql.columns_of(self.stage.db, rows)
        values = [f"row_number() OVER () AS {ROW_NUMBER}"]
        for column, carrier, name in zip(
            staged, self.carriers, arrow.numbered(len(staged)), strict=True
        ):
            value = sql.identifier(column.name)
            if carrier.type == "VARCHAR":
                value = f"({self.dialect.sendable(column, carrier)})::VARCHAR"
            values.append(f"{value} AS {name}")
        self.stage.db.execute(f"CREATE TABLE {relation} AS SELECT {', '.join(values)} FROM {rows}")

    def _send(self, columns: Sequence[sql.Column], sent: str) -> int:
        values = [ROW_NUMBER]
        for column, carrier in zip(columns, self.carriers, strict=True):
            is_ready = carrier.type == "VARCHAR"
            value = column.name if is_ready else self.dialect.sendable(column, carrier)
            values.append(f"{value} AS {column.name}")
        return self.dialect.transport.copy_in(str(self.table), values, sent, self.stage)

    def _read_back(self, columns: Sequence[sql.Column], kept: Stage) -> None:
        held = [TableColumn(ROW_NUMBER, "bigint", "BIGINT")]
        for column, carrier in zip(columns, self.carriers, strict=True):
            held.append(carrier._replace(name=column.name))
        query = SourceQuery(relation=self.dialect.relation(self.table), columns=held)
        try:
            self.dialect.fetch(query, {ROW_NUMBER: "BIGINT"} | dict(columns), kept)
        except ConnectorError as error:
            [problem] = error.problems
            if problem.code != Code.INEXACT:
                raise
            # It is worded for a source, and with the loading table's names.
            reason = re.sub(r"(?<=the column ')c(\d+)", self._own_name, problem.message)
            message = f"a value for {self.destination} does not come back as it was sent: {reason}"
            hint = "round or cast it in SQL, or widen the column"
            raise ConnectorError(Code.INEXACT, message, hint) from None

    def _own_name(self, numbered: re.Match[str]) -> str:
        return self.carriers[int(numbered[1]) - 1].name

    def _require_each_row_once(self, count: int, kept: str) -> None:
        numbers = f"count(DISTINCT {ROW_NUMBER}) FILTER ({ROW_NUMBER} BETWEEN 1 AND {count})"
        held, distinct = sql.fetch_row(self.stage.db, f"SELECT count(*), {numbers} FROM {kept}")
        if not held == distinct == count:
            message = (
                f"the driver was given {count:,} rows for {self.destination}, "
                f"and stored {distinct:,} of them in {held:,} rows"
            )
            raise ConnectorError(Code.REFUSED, message, "try another release of the driver")

    def _require_same_values(self, columns: Sequence[sql.Column], sent: str, kept: str) -> None:
        db = self.stage.db
        pairs = f"{sent} AS _s JOIN {kept} AS _t USING ({ROW_NUMBER})"
        any_differ = ", ".join(f"bool_or({rows_differ([column])})" for column in columns)
        found = sql.fetch_row(db, f"SELECT {any_differ} FROM {pairs}")
        for column, carrier, differs in zip(columns, self.carriers, found, strict=True):
            if differs:
                texts = f"_s.{column.name}::VARCHAR, _t.{column.name}::VARCHAR"
                db.execute(f"SELECT DISTINCT {texts} FROM {pairs} WHERE {rows_differ([column])}")
                while batch := db.fetchmany(_BATCH_VALUES):
                    for before, after in batch:
                        self._require_same(carrier, before, after)

    def _require_same(self, column: TableColumn, sent: str | None, kept: str | None) -> None:
        """Two spellings may be one value, as in a JSON column."""
        if sent is None or kept is None or not self.dialect.is_same(column, sent, kept):
            stored = "NULL" if kept is None else shown(kept)
            place = (
                f"its {column.native or 'type'} in {self.destination}, which would store {stored}"
            )
            raise inexact(column.name, "NULL" if sent is None else sent, place)
