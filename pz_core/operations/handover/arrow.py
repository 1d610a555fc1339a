"""Arrow tables whose values DuckDB takes as they are. Only this module needs pyarrow."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

import pyarrow as pa
from pyarrow import types

from pz_core.operations.handover.types import inexact

_CHUNK_BYTES = 64 * 2**20
_MOST_DIGITS = 38
# Arrow holds both of a pair in one type, and refuses a value that this would change.
_MIXES = ({"int", "float"}, {"int", "Decimal"}, {"list", "ndarray"})
_CUT_SHORT = {"time with nanoseconds", "time with a zone"}


def table_of_pandas(frame: Any, asset: str) -> pa.Table:
    """A named index becomes columns. NaN in a NumPy column is how pandas says NULL."""
    named = [name for name in frame.index.names if name is not None]
    if len(named) < frame.index.nlevels and frame.index.dtype.kind not in "iu" and len(frame):
        hint = "name it to keep it, or call reset_index(drop=True)"
        raise inexact(f"{asset} has an index with no name, whose values would be lost", hint)
    own = [(name, frame.iloc[:, place]) for place, name in enumerate(frame.columns)]
    levels = [(name, frame.index.get_level_values(name).to_series()) for name in named]
    # set_index(drop=False) leaves the same values in both places.
    repeated = {
        n for n, level in levels for name, c in own if n == name and level.array.equals(c.array)
    }
    columns = [each for each in levels if each[0] not in repeated] + own
    arrays = [_array_of(values, f"'{name}' of {asset}") for name, values in columns]
    return pa.table(arrays, names=[str(name) for name, _ in columns])


def _array_of(values: Any, label: str) -> Any:
    if values.dtype == object:  # Arrow would go by the first, and cut a datetime down to a date.
        kinds_by_place: dict[tuple[object, ...], set[str]] = defaultdict(set)
        for value in values.dropna():
            _note_kinds(value, (), kinds_by_place)
        for kinds in kinds_by_place.values():
            if lost := kinds & _CUT_SHORT:
                raise inexact(f"{label} has a {min(lost)}", "give it a type of pandas's own")
            if len(kinds) > 1 and kinds not in _MIXES:
                raise inexact(f"{label} mixes {' and '.join(sorted(kinds))}", "give it one type")
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
        message = f"{label} holds values that Arrow cannot ({type(error).__name__})"
        raise inexact(message, "give it a type that holds them all, such as text") from None


def _note_kinds(
    value: Any, place: tuple[object, ...], found: dict[tuple[object, ...], set[str]]
) -> None:
    """Values have one place if Arrow would give them one type, as the items of lists."""
    if isinstance(value, dict):
        for key, item in value.items():
            _note_kinds(item, (*place, key), found)
    elif isinstance(value, list | tuple | set) or (getattr(value, "dtype", None) == "O"):
        for item in value:
            _note_kinds(item, (*place, None), found)
    if value is not None:
        found[place].add(_kind_of(value))


def _kind_of(value: object) -> str:
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        return "time with nanoseconds"
    if isinstance(value, datetime | time):
        kind = "datetime" if isinstance(value, datetime) else "time"
        return f"{kind} with a zone" if value.tzinfo else kind
    return type(value).__name__.rstrip("_0123456789")


def storable_tables(rows: pa.Table | pa.RecordBatchReader, asset: str) -> Iterator[pa.Table]:
    """At least one, and for a stream one for every so many bytes."""
    if isinstance(rows, pa.Table):
        yield _storable(rows, asset)
        return
    batches, size = [], 0
    for batch in rows:
        batches.append(batch)
        size += batch.nbytes
        if size >= _CHUNK_BYTES:
            yield _storable(pa.Table.from_batches(batches, rows.schema), asset)
            batches, size = [], 0
    yield _storable(pa.Table.from_batches(batches, rows.schema), asset)


def _storable(table: pa.Table, asset: str) -> pa.Table:
    for place, field in enumerate(table.schema):
        column = table.column(place)
        try:
            wanted = _storable_type(field.type)
            if wanted != field.type:
                table = table.set_column(place, field.name, column.cast(wanted, safe=True))
            if types.is_interval(field.type):
                _require_microseconds(column)
        except (pa.ArrowException, ValueError):
            message = f"'{field.name}' of {asset} has values of {field.type} that DuckDB lacks"
            raise inexact(message, "round them, or make timestamps or text of them") from None
    return table


def _storable_type(type_: pa.DataType) -> pa.DataType:
    """DuckDB would cut these off, or lacks the type. Arrow's own cast refuses to change a value."""
    # Only a number would be left of a pandas Period.
    if isinstance(type_, pa.BaseExtensionType) and not type_.extension_name.startswith("arrow."):
        raise ValueError
    if type_ == pa.duration("ns"):
        return pa.duration("us")
    if types.is_date64(type_):
        return pa.date32()
    if types.is_float16(type_):
        return pa.float32()
    if types.is_decimal(type_):
        scale = min(max(type_.scale, 0), _MOST_DIGITS)
        return pa.decimal128(min(type_.precision - type_.scale + scale, _MOST_DIGITS), scale)
    if types.is_struct(type_):
        return pa.struct([field.with_type(_storable_type(field.type)) for field in type_])
    if types.is_map(type_):
        return pa.map_(_storable_type(type_.key_type), _storable_type(type_.item_type))
    if hasattr(type_, "value_type") and _storable_type(type_.value_type) != type_.value_type:
        inner = _storable_type(type_.value_type)
        return inner if types.is_dictionary(type_) else pa.large_list(inner)
    return type_


def _require_microseconds(intervals: pa.ChunkedArray) -> None:
    if any(each.nanoseconds % 1000 for each in intervals.drop_null().to_pylist()):
        raise ValueError
