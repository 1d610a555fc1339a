"""Counts how the rows that enter a mirror differ from those that leave it."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.api import RowChanges
from pz_core.connectors.values.differences import rows_differ, same_key
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment


def count_by_key(
    db: sql.Database, old: str, new: str, keys: Sequence[str], compared: Sequence[sql.Column]
) -> RowChanges:
    key = sql.identifier(keys[0])

    def count(columns: Sequence[sql.Column]) -> tuple[int, ...]:
        return sql.fetch_row(
            db,
            f"SELECT count(*), count(*) FILTER (_t.{key} IS NULL), "
            f"count(*) FILTER (_t.{key} = _s.{key} AND ({rows_differ(columns)})), "
            f"count(*) FILTER (_s.{key} IS NULL) "
            f"FROM {old} AS _t FULL JOIN {new} AS _s ON {same_key(keys)}",
        )

    # Texts take the longest to load, and most updates also change a number or a time.
    narrow = [column for column in compared if is_number(column.type) or is_moment(column.type)]
    touched, inserted, updated, deleted = count(narrow)
    if inserted + updated + deleted < touched and narrow != compared:
        _, _, updated, _ = count(compared)
    return RowChanges(inserted=inserted, updated=updated, deleted=deleted)


def count_without_keys(
    db: sql.Database, old: str, new: str, compared: Sequence[sql.Column]
) -> RowChanges:
    """A row that has changed counts as deleted, and as inserted. A hash will do for a count."""
    row = f"hash({', '.join(sql.identifier(column.name) for column in compared) or 0})"
    inserted, deleted = sql.fetch_row(
        db,
        "SELECT coalesce(sum(greatest(gain, 0)), 0), coalesce(sum(greatest(-gain, 0)), 0) "
        f"FROM (SELECT sum(one) AS gain FROM (SELECT {row} AS row, 1 AS one FROM {new} "
        f"UNION ALL SELECT {row}, -1 FROM {old}) GROUP BY row)",
    )
    return RowChanges(inserted=inserted, deleted=deleted)
