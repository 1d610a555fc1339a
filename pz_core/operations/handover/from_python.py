"""Makes a DuckDB table of what a Python asset returns, with the same values, or refuses it."""

from collections.abc import Iterable, Sequence
from typing import Any

import duckdb

from pz_core import sql
from pz_core.errors import Code, ConnectorError
from pz_core.operations.handover.to_python import KINDS_IN_WORDS, name_of
from pz_core.operations.handover.types import CHANGED, HUGE, OPAQUE, inexact, kinds_in

_GIVEN = "__pz_given"
_SENT_AS_TEXT = CHANGED | HUGE | {"interval"}


def from_python(value: Any, db: sql.Database, relation: str, asset: str) -> None:
    """Create `relation`. Only pandas and Arrow need pyarrow."""
    kinds = set(map(name_of, type(value).__mro__))
    if "duckdb.DuckDBPyRelation" in kinds:
        _from_duckdb(value, db, relation, asset)
    elif kinds & {"polars.DataFrame", "polars.LazyFrame"}:
        _from_polars(value.lazy().collect(), db, relation, asset)
    elif kinds & {"pandas.DataFrame", "pyarrow.Table", "pyarrow.RecordBatchReader"}:
        _from_arrow(value, db, relation, asset, is_pandas="pandas.DataFrame" in kinds)
    else:
        message = f"{asset} has returned {name_of(type(value))}, which is no table"
        raise ConnectorError(Code.BAD_PYTHON_ASSET, message, f"return one of {KINDS_IN_WORDS}")


def _from_duckdb(
    rows: duckdb.DuckDBPyRelation, db: sql.Database, relation: str, asset: str
) -> None:
    """It belongs to another database, so its rows come through Arrow, and some as text."""
    _require_names(rows.columns, asset)
    sent, received = [], []
    for column, type_ in zip(rows.columns, rows.types, strict=True):
        name, kinds = sql.identifier(column), set(kinds_in(type_))
        is_sent_as_text = type_.id in _SENT_AS_TEXT
        if kinds & (_SENT_AS_TEXT | OPAQUE) and not is_sent_as_text:
            raise _unstorable(column, type_, asset)
        sent.append(f"{name}::VARCHAR AS {name}" if is_sent_as_text else name)
        received.append(name if "null" in kinds else f"{name}::{type_} AS {name}")
    stream = rows.project(", ".join(sent)).__arrow_c_stream__()
    _execute_over(stream, db, f"CREATE TABLE {relation} AS SELECT {', '.join(received)}")


def _from_polars(frame: Any, db: sql.Database, relation: str, asset: str) -> None:
    import polars

    _require_names(frame.columns, asset)
    types, received = {}, []
    for column, type_ in frame.schema.items():
        name = sql.identifier(column)
        received.append(f"NULL AS {name}" if type_ == polars.Null else name)
        if type_ == polars.Duration("ns"):
            if (frame[column].to_physical() % 1000 != 0).any():
                raise inexact(f"'{column}' of {asset} has a duration with nanoseconds", "round it")
            continue
        try:
            types[column] = _storable_in_polars(type_)
        except ValueError:
            raise _unstorable(column, type_, asset) from None
    stream = frame.cast(types).__arrow_c_stream__()
    _execute_over(stream, db, f"CREATE TABLE {relation} AS SELECT {', '.join(received)}")


def _storable_in_polars(type_: Any) -> Any:
    """A type that holds the same values, and that DuckDB takes. Raises if there is none."""
    import polars

    if isinstance(type_, polars.List):
        return polars.List(_storable_in_polars(type_.inner))
    if isinstance(type_, polars.Array):
        return polars.Array(_storable_in_polars(type_.inner), type_.size)
    if isinstance(type_, polars.Struct):
        return polars.Struct({each.name: _storable_in_polars(each.dtype) for each in type_.fields})
    kind = type_.base_type().__name__
    if kind in ("Object", "Int128", "UInt128", "Extension") or type_ == polars.Duration("ns"):
        raise ValueError
    return {"Null": polars.Int32, "Float16": polars.Float32}.get(kind, type_)


def _from_arrow(
    value: Any, db: sql.Database, relation: str, asset: str, *, is_pandas: bool
) -> None:
    try:
        from pz_core.operations.handover import arrow
    except ImportError:
        message = f"pyarrow is needed to store {asset} from pandas"
        raise ConnectorError(Code.MISSING_EXTRA, message, "run `pip install pyarrow`") from None
    if is_pandas:
        value = arrow.table_of_pandas(value, asset)
    _require_names(value.schema.names, asset)
    # A stream is drawn on here, so that the user's generator runs on the user's own thread.
    tables: Iterable[Any] = arrow.storable_tables(value, asset)
    for number, table in enumerate(tables):
        opening = f"INSERT INTO {relation}" if number else f"CREATE TABLE {relation} AS"
        _execute_over(table, db, opening)


def _execute_over(rows: object, db: sql.Database, opening: str) -> None:
    db.register(_GIVEN, rows)
    db.execute(f"{opening} FROM {_GIVEN}")
    db.unregister(_GIVEN)


def _require_names(names: Sequence[str], asset: str) -> None:
    """DuckDB would make up other names."""
    if not names:
        hint = "give it its columns even when it has no rows"
        raise ConnectorError(Code.BAD_PYTHON_ASSET, f"{asset} has no columns", hint)
    seen = set()
    for name in names:
        if not name or name.lower() in seen:
            fault = f"two columns named '{name}'" if name else "a column with no name"
            hint = "give each its own name; SQL ignores their case"
            raise ConnectorError(Code.BAD_PYTHON_ASSET, f"{asset} has {fault}", hint)
        seen.add(name.lower())


def _unstorable(column: str, type_: object, asset: str) -> ConnectorError:
    return inexact(f"'{column}' of {asset} is {type_}, which cannot be stored exactly", "cast it")
