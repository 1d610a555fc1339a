"""Leaves one row for each key in what a merge is given."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values.columns import find_column
from pz_core.engine.increments import is_cursor_type
from pz_core.engine.samples import take_sample
from pz_core.errors import Code, ConnectorError

_SHOWN_KEYS = 5


def one_row_a_key(
    stage: Stage, keys: Sequence[str], cursors: Sequence[str], redacted: frozenset[str]
) -> str:
    """The relation to merge. Among rows of one key, that with the greatest cursor wins."""
    db, relation = stage.db, stage.relation
    names = [column.name for column in sql.columns_of(db, relation)]
    keys = [find_column(key, names) for key in keys]
    listed = ", ".join(map(sql.identifier, keys))
    for key in keys:
        if nulls := sql.fetch_value(
            db, f"SELECT count(*) - count({sql.identifier(key)}) FROM {relation}"
        ):
            message = f"the key '{key}' is NULL in {nulls:,} row{'s' * (nulls != 1)}"
            raise ConnectorError(Code.NULL_KEY, message, "filter them out, or choose other keys")

    def repeated(rows: str) -> list[str]:
        query = f"(SELECT {listed} FROM {rows} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL)"
        sample = take_sample(db, query, _SHOWN_KEYS, redacted)
        return [f"({', '.join(map(str, row))})" for row in sample.rows]

    found = repeated(relation)
    newest = [
        f"{sql.identifier(name)} DESC"
        for name, type_ in sql.columns_of(db, relation)
        if name.lower() in map(str.lower, cursors) and is_cursor_type(type_)
    ]
    if found and newest:
        db.execute(
            f"CREATE OR REPLACE TEMP TABLE __pz_newest AS SELECT DISTINCT * FROM (FROM {relation} "
            f"QUALIFY rank() OVER (PARTITION BY {listed} ORDER BY {', '.join(newest)}) = 1)"
        )
        relation = "__pz_newest"
        found = repeated(relation)
    if found:
        raise ConnectorError(
            Code.DUPLICATE_KEY,
            f"several rows have the same ({', '.join(keys)})"
            f"{' and cursor' * bool(newest)}: {', '.join(found)}",
            f"pick one in SQL: QUALIFY row_number() OVER (PARTITION BY {', '.join(keys)} "
            "ORDER BY ...) = 1",
        )
    return relation
