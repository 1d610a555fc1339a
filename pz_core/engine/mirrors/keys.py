"""Leaves one fetched row for each key of a mirror."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.api import FILE, HIDDEN, Stage
from pz_core.engine.staging.samples import take_sample
from pz_core.errors import Code, ConnectorError, counted

_SHOWN_KEYS = 5


def require_one_row_for_each_key(
    stage: Stage, keys: Sequence[str], shown_as: Sequence[str], redacted: frozenset[str]
) -> None:
    """`shown_as` has the user's name for each of the keys."""
    db, relation = stage.db, stage.relation
    for key, name in zip(keys, shown_as, strict=True):
        query = f"SELECT count(*) - count({sql.identifier(key)}) FROM {relation}"
        if nulls := sql.fetch_value(db, query):
            message = f"the mirror's key '{name}' is NULL in {counted(nulls, 'row')}"
            raise ConnectorError(Code.NULL_KEY, message, "give `sync` other `keys`")

    named = ", ".join(
        f"{sql.identifier(key)} AS {sql.identifier(name)}"
        for key, name in zip(keys, shown_as, strict=True)
    )
    query = f"(SELECT {named} FROM {relation} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL)"
    if repeated := take_sample(db, query, _SHOWN_KEYS, redacted).rows:
        listed = ", ".join(f"({', '.join(map(str, row))})" for row in repeated)
        raise ConnectorError(
            Code.DUPLICATE_KEY,
            f"several rows have the same ({', '.join(shown_as)}): {listed}",
            "give `sync` the `keys` that tell all rows apart",
        )


def keep_newest_of_each_key(
    stage: Stage, keys: Sequence[str], cursor: str | None, unseen: Sequence[str]
) -> None:
    """A source that forgets may give a row twice. The greatest cursor wins, and then the last file.

    Rows that differ only in the `unseen` columns are one.
    """
    names = [column.name for column in sql.columns_of(stage.db, stage.relation)]
    newest_first = [f"{sql.identifier(name)} DESC" for name in (cursor, FILE) if name in names]
    by_key = f"PARTITION BY {', '.join(map(sql.identifier, keys))}"
    seen = [name for name in names if name not in unseen and not name.startswith(HIDDEN)]
    is_copy = f"row_number() OVER (PARTITION BY {', '.join(map(sql.identifier, seen))}) > 1"
    conditions = [is_copy]
    if newest_first:
        conditions.insert(0, f"rank() OVER ({by_key} ORDER BY {', '.join(newest_first)}) > 1")
    for condition in conditions:
        stage.db.execute(
            f"DELETE FROM {stage.relation} "
            f"WHERE rowid IN (SELECT rowid FROM {stage.relation} QUALIFY {condition})"
        )
