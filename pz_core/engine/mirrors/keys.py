"""Leaves one fetched row for each key of a mirror."""

from collections.abc import Collection, Sequence

from pz_core import sql
from pz_core.connectors.api import FILE, HIDDEN, Fetched, Stage
from pz_core.connectors.values.recency import is_plausible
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


def is_among(files: Collection[str]) -> str:
    return f"{FILE} IN (SELECT unnest({sql.literal(list(files))}::VARCHAR[]))"


def keep_newest_of_each_key(stage: Stage, fetched: Fetched, cursor: sql.Column | None) -> None:
    """A source that forgets may give a row twice. The greatest cursor wins.

    Then a new file does, and then the last by name. Rows that differ only in `unseen` are one.
    """
    names = [column.name for column in sql.columns_of(stage.db, stage.relation)]
    newest_first = []
    if cursor:
        name = sql.identifier(cursor.name)
        newest_first += [f"{is_plausible(name, cursor.type)} DESC", f"{name} DESC"]
    if FILE in names:
        newest_first += [is_among(fetched.read_again), f"{FILE} DESC"]
    by_key = f"PARTITION BY {', '.join(map(sql.identifier, fetched.match_by))}"
    seen = [name for name in names if name not in fetched.unseen and not name.startswith(HIDDEN)]
    is_copy = f"row_number() OVER (PARTITION BY {', '.join(map(sql.identifier, seen))}) > 1"
    conditions = [is_copy]
    if newest_first:
        conditions.insert(0, f"rank() OVER ({by_key} ORDER BY {', '.join(newest_first)}) > 1")
    for condition in conditions:
        stage.db.execute(
            f"DELETE FROM {stage.relation} "
            f"WHERE rowid IN (SELECT rowid FROM {stage.relation} QUALIFY {condition})"
        )
