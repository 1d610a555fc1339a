"""Compares the columns and the rows of two relations."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.values.differences import comparable
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment
from pz_core.operations.differences import Cells, RowDifference
from pz_core.operations.review.report import ColumnChange, RowsDiff

_KINDS = ("added", "removed", "changed")
_SAMPLES = 5
"""Of each kind."""
_DIFFERING = "__pz_differing"

Mask = Callable[[str, str | None], str | None]
"""Given a column's name and a value, gives what may be shown of it."""


class _Shared(NamedTuple):
    """A column that both have."""

    before: sql.Column
    after: sql.Column

    def compared(self, own: sql.Column) -> str:
        """A new type alone changes no value: 1 is 1.00, and a day is its midnight."""
        value, types = sql.identifier(own.name), {self.before.type, self.after.type}
        if len(types) == 1:
            return comparable(value, own.type)
        if all(map(is_number, types)):
            with_whole_part = rf"regexp_replace({value}::VARCHAR, '^(-?)\.', '\10.')"
            return rf"regexp_replace({with_whole_part}, '\.0*$|(\.\d*[1-9])0+$', '\1')"
        if all(map(is_moment, types)):
            return f"regexp_replace({value}::VARCHAR, '( 00:00:00)?(\\+00)?$', '')"
        return comparable(value, "VARCHAR")

    def shown(self, own: sql.Column) -> str:
        """In its own type if both have the same, so that samples are in its order."""
        value = sql.identifier(own.name)
        return value if self.before.type == self.after.type else f"{value}::VARCHAR"


def column_changes(
    before: Sequence[sql.Column], after: Sequence[sql.Column]
) -> tuple[ColumnChange, ...]:
    old, new = dict(before), dict(after)
    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return tuple(ColumnChange(name=n, before=old.get(n), after=new.get(n)) for n in names)


class RowComparison:
    """Of the columns that both relations have."""

    def __init__(self, db: sql.Database, before: str, after: str, mask: Mask) -> None:
        self._db, self._mask = db, mask
        old = {column.name.lower(): column for column in sql.columns_of(db, before)}
        shared = [
            _Shared(old[column.name.lower()], column)
            for column in sql.columns_of(db, after)
            if column.name.lower() in old
        ]
        self._names = tuple(each.after.name for each in shared)
        self._indexes = range(len(shared))
        # Each has `here`, and for each column `c0` to compare and `v0` to show.
        self._before = _numbered(before, shared, [each.before for each in shared])
        self._after = _numbered(after, shared, [each.after for each in shared])

    def identifies_rows(self, key: Sequence[str]) -> bool:
        if not set(map(str.lower, key)) <= set(map(str.lower, self._names)):
            return False
        listed = ", ".join(f"c{index}" for index in self._indexes_of(key))
        repeated = [
            f"EXISTS (SELECT 1 FROM {rows} GROUP BY {listed} HAVING count(*) > 1)"
            for rows in (self._before, self._after)
        ]
        return not sql.fetch_value(self._db, f"SELECT {' OR '.join(repeated)}")

    def compare(self, key: Sequence[str]) -> RowsDiff:
        """With no key, as whole rows, each as often as it is there."""
        keyed = self._indexes_of(key)
        differing = self._by_key(keyed) if keyed else self._as_whole_rows()
        self._db.execute(f"CREATE OR REPLACE TEMP TABLE {_DIFFERING} AS {differing}")
        counts = [f"coalesce(sum(times) FILTER (kind = '{kind}'), 0)" for kind in _KINDS]
        counts += [f"count(*) FILTER (list_contains(changed, {index}))" for index in self._indexes]
        added, removed, changed, *by_column = sql.fetch_row(
            self._db, f"SELECT {', '.join(counts)} FROM {_DIFFERING}"
        )
        return RowsDiff(
            before=sql.fetch_value(self._db, f"SELECT count(*) FROM {self._before}"),
            after=sql.fetch_value(self._db, f"SELECT count(*) FROM {self._after}"),
            added=added,
            removed=removed,
            changed=changed,
            key=tuple(self._names[index] for index in keyed),
            changed_by_column={
                name: n for name, n in zip(self._names, by_column, strict=True) if n
            },
            columns=self._names,
            samples=tuple(self._samples(keyed)),
        )

    def _indexes_of(self, key: Sequence[str]) -> list[int]:
        names = [name.lower() for name in self._names]
        return [names.index(name.lower()) for name in key]

    def _by_key(self, keyed: Sequence[int]) -> str:
        is_same_key = " AND ".join(f"o.c{i} IS NOT DISTINCT FROM n.c{i}" for i in keyed)
        differs = [f"o.c{index} IS DISTINCT FROM n.c{index}" for index in self._indexes]
        places = ", ".join(f"if({test}, {index}, NULL)" for index, test in enumerate(differs))
        values = "".join(f", o.v{i} AS before{i}, n.v{i} AS after{i}" for i in self._indexes)
        return f"""
            SELECT
                CASE WHEN o.here IS NULL THEN 'added' WHEN n.here IS NULL THEN 'removed'
                    ELSE 'changed' END AS kind,
                1 AS times,
                if(o.here AND n.here, [{places}], []) AS changed
                {values}
            FROM {self._before} AS o FULL JOIN {self._after} AS n ON {is_same_key}
            WHERE o.here IS NULL OR n.here IS NULL OR {" OR ".join(differs)}"""

    def _as_whole_rows(self) -> str:
        grouped = "".join(f", c{index}" for index in self._indexes)
        values = "".join(
            f", first(v{i}) AS before{i}, first(v{i}) AS after{i}" for i in self._indexes
        )
        return f"""
            SELECT
                if(sum(gain) > 0, 'added', 'removed') AS kind,
                abs(sum(gain)) AS times,
                []::INTEGER[] AS changed
                {values}
            FROM (SELECT -1 AS gain, * FROM {self._before} UNION ALL SELECT 1, * FROM {self._after})
            GROUP BY here {grouped}
            HAVING sum(gain) <> 0"""

    def _samples(self, keyed: Sequence[int]) -> list[RowDifference]:
        """Whole rows go by their first column, which most often puts two forms of one together."""
        if not self._names:
            return []
        values = [f"coalesce(after{i}, before{i})" for i in keyed or self._indexes]
        order = ", ".join(values)
        shown_order = ", ".join(["kind", *values] if keyed else [values[0], "kind DESC", *values])
        firsts = [
            f"(FROM {_DIFFERING} WHERE kind = '{kind}' ORDER BY {order} LIMIT {_SAMPLES})"
            for kind in _KINDS
        ]
        texts = [f"{side}{i}::VARCHAR" for side in ("before", "after") for i in self._indexes]
        found = self._db.execute(
            f"SELECT kind, changed, {', '.join(texts)} FROM ({' UNION ALL '.join(firsts)}) "
            f"ORDER BY {shown_order}"
        )
        width = len(self._names)
        return [
            RowDifference(
                before=None if kind == "added" else self._masked(cells[:width]),
                after=None if kind == "removed" else self._masked(cells[width:]),
                changed=tuple(index for index in changed if index is not None),
            )
            for kind, changed, *cells in found.fetchall()
        ]

    def _masked(self, cells: Sequence[str | None]) -> Cells:
        return tuple(map(self._mask, self._names, cells))


def _numbered(relation: str, shared: Sequence[_Shared], own: Sequence[sql.Column]) -> str:
    values = ["true AS here"]
    for index, (pair, column) in enumerate(zip(shared, own, strict=True)):
        values += [f"{pair.compared(column)} AS c{index}", f"{pair.shown(column)} AS v{index}"]
    return f"(SELECT {', '.join(values)} FROM {relation})"
