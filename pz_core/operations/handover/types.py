"""Which of DuckDB's types pass through Arrow with their values unchanged."""

from collections.abc import Iterator

from duckdb.sqltypes import DuckDBPyType

from pz_core.errors import Code, ConnectorError

HUGE = frozenset({"hugeint", "uhugeint"})
"""Arrow gets these as decimals of 38 digits, and they can have 39."""
CHANGED = frozenset({"time with time zone", "bit", "bignum", "geometry"})
"""Arrow has no such type, so they would lose a part or arrive as bytes. Their text is exact."""
OPAQUE = frozenset({"variant", "aggregate_state"})
_NESTED = ("list", "array", "struct", "tuple", "map", "union")


def kinds_in(type_: DuckDBPyType) -> Iterator[str]:
    """DuckDB's name for the kind of the type, and of each type within it."""
    yield type_.id
    if type_.id in _NESTED:
        for _, child in type_.children:
            if isinstance(child, DuckDBPyType):
                yield from kinds_in(child)


def inexact(message: str, hint: str) -> ConnectorError:
    return ConnectorError(Code.INEXACT, message, hint)
