"""Gives a relation's rows to Python as the kind of table that is asked for, or refuses them."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple, get_args

import duckdb
from duckdb.sqltypes import DuckDBPyType

from pz_core import sql
from pz_core.errors import Code, ConnectorError
from pz_core.operations.handover.types import CHANGED, HUGE, OPAQUE, inexact, kinds_in

_BATCH_ROWS = 122_880
_MOST_38_DIGITS = "9" * 38
_MOST_HOURS = 2_562_046
"""Arrow counts the time of an interval in nanoseconds."""


class Kind(NamedTuple):
    library: str
    needs: tuple[str, ...]
    make: Callable[[duckdb.DuckDBPyRelation], object]
    is_lazy: bool = False
    """Its rows are read only as it is used, so its database has to stay open."""
    lacks: frozenset[str] = frozenset()
    """The kinds of DuckDB type that it has not, besides those that Arrow has not."""


def _pandas(rows: duckdb.DuckDBPyRelation) -> object:
    import pandas

    # NumPy's types would make floats of decimals, and of whole numbers beside a NULL.
    return rows.to_arrow_table().to_pandas(types_mapper=pandas.ArrowDtype)


def _polars(rows: duckdb.DuckDBPyRelation) -> Any:
    import polars

    return polars.DataFrame(rows)


_ARROW = Kind("Arrow", ("pyarrow",), lambda rows: rows.to_arrow_table())
_POLARS = Kind("Polars", (), _polars, lacks=frozenset({"interval", "union"}))
RELATION = Kind("DuckDB", (), lambda rows: rows, is_lazy=True)
_KINDS = {
    "pyarrow.Table": _ARROW,
    "pyarrow.RecordBatchReader": _ARROW._replace(
        make=lambda rows: rows.to_arrow_reader(_BATCH_ROWS), is_lazy=True
    ),
    "pandas.DataFrame": Kind("pandas", ("pyarrow",), _pandas),
    "polars.DataFrame": _POLARS,
    "polars.LazyFrame": _POLARS._replace(make=lambda rows: _polars(rows).lazy()),
    "duckdb.DuckDBPyRelation": RELATION,
}
KINDS_IN_WORDS = ", ".join(_KINDS)


def name_of(type_: object) -> str:
    """As in "pandas.DataFrame", which is told with no import of pandas."""
    package = getattr(type_, "__module__", "").partition(".")[0].lstrip("_")
    return f"{package}.{getattr(type_, '__name__', type_)}".removeprefix("builtins.")


def may_be_none(annotation: object) -> bool:
    return type(None) in get_args(annotation)


def kind_for(annotation: object, asset: str) -> Kind:
    """An input with no annotation gets an Arrow table."""
    if may_be_none(annotation) and len(get_args(annotation)) == 2:
        [annotation] = (each for each in get_args(annotation) if each is not type(None))
    kind = _ARROW if annotation is Any else _KINDS.get(name_of(annotation))
    if kind is None:
        message = f"{asset} cannot be loaded as {name_of(annotation)}"
        raise ConnectorError(Code.BAD_PYTHON_ASSET, message, f"annotate one of {KINDS_IN_WORDS}")
    for package in kind.needs:
        if find_spec(package) is None:
            message = f"{package} is needed to load {asset} for {kind.library}"
            raise ConnectorError(Code.MISSING_EXTRA, message, f"run `pip install {package}`")
    return kind


def to_python(db: sql.Database, relation: str, kind: Kind, asset: str) -> object:
    rows = db.sql(f"FROM {relation}")
    if kind is RELATION:
        return rows
    for column, type_ in zip(rows.columns, rows.types, strict=True):
        kinds = set(kinds_in(type_))
        hint = "cast it in the SQL, or annotate the input as duckdb.DuckDBPyRelation"
        if kinds & (CHANGED | OPAQUE | kind.lacks) or (kinds & HUGE and type_.id not in HUGE):
            raise inexact(f"'{column}' of {asset} is {type_}, which {kind.library} lacks", hint)
        for what, is_beyond in _limits(sql.identifier(column), type_):
            if sql.fetch_value(db, f"SELECT EXISTS (FROM {relation} WHERE {is_beyond})"):
                raise inexact(f"'{column}' of {asset} has {what}, which {kind.library} lacks", hint)
    return kind.make(rows)


def _limits(value: str, type_: DuckDBPyType) -> list[tuple[str, str]]:
    """The values that would arrive as others, in words and as a condition."""
    kinds, limits = set(kinds_in(type_)), []
    is_nested = kinds != {type_.id}
    if type_.id in HUGE:
        is_long = f"{value} > {_MOST_38_DIGITS}::{type_}"
        if type_.id == "hugeint":
            is_long += f" OR {value} < -{_MOST_38_DIGITS}"
        limits.append(("a number of 39 digits", is_long))
    if any(each.startswith(("date", "timestamp")) for each in kinds):
        is_infinite = _holds(value, "-?infinity") if is_nested else f"isinf({value})"
        limits.append(("an infinite time", is_infinite))
    if kinds & {"time", "time_ns"}:
        limits.append(("the time 24:00", _holds(value, "24:00:00")))
    if "interval" in kinds:
        is_long = f"abs(hour({value})) > {_MOST_HOURS}"
        limits.append(
            (
                "an interval of millions of hours",
                _holds(value, r".*\d{7}:.*") if is_nested else is_long,
            )
        )
    return limits


def _holds(value: str, pattern: str) -> str:
    """A condition: the value, or one within it, has a text that matches."""
    whole_value = rf"(^|[\[{{(=]|[:,] )'?{pattern}'?($|[\]}}),=])"
    return f"regexp_matches({value}::VARCHAR, {sql.literal(whole_value)})"
