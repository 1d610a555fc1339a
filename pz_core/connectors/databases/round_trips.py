"""The rule for what goes into a column: the value comes back the same, or the write is refused.

`fitted` has settled that for the column's DuckDB type. What remains is the database's own type,
which may round, cut or pad. Values that are not known to be safe are tried on the database itself.
"""

import json
import re
import struct
from collections.abc import Iterator, Sequence
from decimal import Decimal

from pz_core import sql
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.values.destination import inexact
from pz_core.connectors.values.messages import shown
from pz_core.connectors.values.same_value import PLAIN_NUMBER

_BATCH_VALUES = 1000
_BATCH_CHARACTERS = 500_000


def require_survival(destination: Destination, columns: Sequence[TableColumn], rows: str) -> None:
    """Raise for a value of `rows` that the database would change in one of these columns."""
    dialect, table, stage = destination.dialect, destination.table, destination.stage
    staged = {column.name: column for column in sql.columns_of(stage.db, rows)}
    for column in columns:
        dialect.refuse_unsendable(table, staged[column.name], column, rows, stage)
        doubtful = dialect.doubtful_texts(staged[column.name], column, rows)
        if doubtful is None:
            continue
        result = stage.db.execute(f"SELECT DISTINCT * FROM ({doubtful})")
        for batch in _batches(result):
            stage.raise_if_cancelled()
            for sent, kept in dialect.round_trip(table, column, batch):
                if not dialect.is_same(column, sent, kept):
                    place = f"its {column.native} in {table}"
                    raise inexact(column.name, sent, f"{place}, which would store {shown(kept)}")


def _batches(result: sql.Database) -> Iterator[list[str]]:
    """The texts of a query's one column, in lists that are small enough for one statement."""
    batch: list[str] = []
    size = 0
    while rows := result.fetchmany(_BATCH_VALUES):
        for (text,) in rows:
            batch.append(text)
            size += len(text)
            if len(batch) == _BATCH_VALUES or size > _BATCH_CHARACTERS:
                yield batch
                batch = []
                size = 0
    if batch:
        yield batch


def values_unless(is_safe: str, name: str, rows: str, text: str = "v::VARCHAR") -> str:
    """A query for the `text` of each value `v` of a column for which `is_safe` does not hold."""
    values = f"(SELECT {sql.identifier(name)} AS v FROM {rows})"
    return f"SELECT {text} FROM {values} WHERE v IS NOT NULL AND ({is_safe}) IS NOT TRUE"


def has_places(places: int) -> str:
    """SQL that says whether the time `v` has at most this many digits after its point."""
    return rf"NOT regexp_matches(v::VARCHAR, '\.\d{{{places}}}\d*[1-9]')"


def is_plain_decimal(places: int) -> str:
    """SQL that says whether `v` is written with digits alone, and at most these after its point."""
    return rf"regexp_full_match(v::VARCHAR, '-?(?:0|[1-9]\d*)(?:\.\d{{0,{places}}}0*)?')"


def same_number(sent: str, kept: str) -> bool:
    if not all(re.fullmatch(PLAIN_NUMBER, text, re.ASCII) for text in (sent, kept)):
        return sent == kept
    one, other = Decimal(sent), Decimal(kept)
    return one == other or (one.is_nan() and other.is_nan())


def same_float(sent: str, kept: str) -> bool:
    """Whether both are one 32-bit float, which prints with more digits once it is widened."""
    try:
        return struct.pack("<f", float(sent)) == struct.pack("<f", float(kept))
    except (ValueError, OverflowError):
        return False


def same_json(sent: str, kept: str) -> bool:
    """Whether both are one document, but for white space, escapes and the order of keys."""

    def parsed(text: str) -> object:
        return json.loads(
            text,
            parse_int=Decimal,
            parse_float=Decimal,
            # With their number, so that it shows if a repeated key was dropped.
            object_pairs_hook=lambda pairs: (len(pairs), dict(pairs)),
        )

    try:
        return parsed(sent) == parsed(kept)
    except ValueError:
        return False
