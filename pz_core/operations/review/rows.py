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
_BINARY = {"FLOAT", "DOUBLE"}
_SAMPLES = 5
"""Of each kind."""
_DIFFERING = "__pz_differing"

Mask = Callable[[str, str | None], str | None]
"""Given a column's name and a value, gives what may be shown of it."""


class _Shared(NamedTuple):
    """A column that both have."""

    before: sql.Column
    after: sql.Column

    def compared(self, value: str, own: sql.Column) -> str:
        """SQL that is equal on both sides for the same value: 1 is 1.00, a day is its midnight."""
        types = {self.before.type, self.after.type}
        if len(types) == 1:
            return comparable(value, own.type)
        if all(map(is_number, types)):
            return _as_double(value, own.type) if types & _BINARY else _as_digits(value)
        if all(map(is_moment, types)):
            return rf"regexp_replace({value}::VARCHAR, '( 00:00:00)?(\+00)?$', '')"
        return comparable(value, "VARCHAR")


def _as_digits(number: str) -> str:
    with_whole_part = rf"regexp_replace({number}::VARCHAR, '^(-?)\.', '\10.')"
    return rf"regexp_replace({with_whole_part}, '\.0*$|(\.\d*[1-9])0+$', '\1')"


def _as_double(number: str, type_: str) -> str:
    """The text of a DOUBLE, or else one that no DOUBLE has."""
    if type_ in _BINARY:
        return f"{number}::DOUBLE::VARCHAR"
    nearest = f"{number}::VARCHAR::DOUBLE::VARCHAR"
    return f"if(TRY_CAST({nearest} AS {type_}) = {number}, {nearest}, {number}::VARCHAR)"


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
        self._before = _numbered(before, [each.before for each in shared], "o")
        self._after = _numbered(after, [each.after for each in shared], "n")
        self._old_values = [each.compared(f"o.v{i}", each.before) for i, each in enumerate(shared)]
        self._new_values = [each.compared(f"n.v{i}", each.after) for i, each in enumerate(shared)]
        self._is_retyped = [each.before.type != each.after.type for each in shared]

    def identifies_rows(self, key: Sequence[str]) -> bool:
        if not set(map(str.lower, key)) <= set(map(str.lower, self._names)):
            return False
        repeated = []
        for rows, values in ((self._before, self._old_values), (self._after, self._new_values)):
            listed = ", ".join(values[index] for index in self._indexes_of(key))
            repeated.append(f"EXISTS (SELECT 1 FROM {rows} GROUP BY {listed} HAVING count(*) > 1)")
        return not sql.fetch_value(self._db, f"SELECT {' OR '.join(repeated)}")

    def compare(self, key: Sequence[str]) -> RowsDiff:
        """With no key, as whole rows, each as often as it is there."""
        keyed = self._indexes_of(key)
        differing = self._by_key(keyed) if keyed else self._as_whole_rows()
        self._db.execute(f"CREATE OR REPLACE TEMP TABLE {_DIFFERING} AS {differing}")
        counts = [f"coalesce(sum(times) FILTER (kind = '{kind}'), 0)" for kind in _KINDS]
        counts += [f"count(*) FILTER (list_contains(changed, {index}))" for index in self._indexes]
        # A whole row that differs is there once for each of its copies.
        once = (
            _DIFFERING
            if keyed
            else f"(SELECT DISTINCT kind, digest, times, changed FROM {_DIFFERING})"
        )
        added, removed, changed, *by_column = sql.fetch_row(
            self._db, f"SELECT {', '.join(counts)} FROM {once}"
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
        pairs = list(zip(self._old_values, self._new_values, strict=True))
        is_same_key = " AND ".join(" IS NOT DISTINCT FROM ".join(pairs[i]) for i in keyed)
        differs = [f"{old} IS DISTINCT FROM {new}" for old, new in pairs]
        places = ", ".join(f"if({test}, {index}, NULL)" for index, test in enumerate(differs))
        return f"""
            SELECT
                CASE WHEN o.here IS NULL THEN 'added' WHEN n.here IS NULL THEN 'removed'
                    ELSE 'changed' END AS kind,
                1 AS times,
                if(o.here AND n.here, [{places}], []) AS changed
                {self._shown("o", "before")}
                {self._shown("n", "after")}
            FROM {self._before} FULL JOIN {self._after} ON {is_same_key}
            WHERE o.here IS NULL OR n.here IS NULL OR {" OR ".join(differs)}"""

    def _as_whole_rows(self) -> str:
        """Rows are counted by a digest, which takes far less memory than their values would."""
        old, new = _digest(self._old_values), _digest(self._new_values)
        return f"""
            WITH gains AS MATERIALIZED (
                SELECT digest, sum(gain) AS gain
                FROM (
                    SELECT {old} AS digest, -1 AS gain FROM {self._before}
                    UNION ALL SELECT {new}, 1 FROM {self._after}
                )
                GROUP BY digest HAVING sum(gain) <> 0
            )
            SELECT 'removed' AS kind, digest, -gain AS times, []::INTEGER[] AS changed
                {self._shown("o", "before")}
            FROM {self._before} JOIN gains ON digest = {old} AND gain < 0
            UNION ALL BY NAME
            SELECT 'added' AS kind, digest, gain AS times {self._shown("n", "after")}
            FROM {self._after} JOIN gains ON digest = {new} AND gain > 0"""

    def _shown(self, side: str, name: str) -> str:
        """A value keeps a type that both sides have, so that samples are in its order."""
        casts = ["::VARCHAR" if is_retyped else "" for is_retyped in self._is_retyped]
        return "".join(
            f", {side}.v{index}{cast} AS {name}{index}" for index, cast in enumerate(casts)
        )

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
        samples = [
            RowDifference(
                before=None if kind == "added" else self._masked(cells[:width]),
                after=None if kind == "removed" else self._masked(cells[width:]),
                changed=tuple(index for index in changed or () if index is not None),
            )
            for kind, changed, *cells in found.fetchall()
        ]
        return list(dict.fromkeys(samples))

    def _masked(self, cells: Sequence[str | None]) -> Cells:
        return tuple(map(self._mask, self._names, cells))


def _numbered(relation: str, columns: Sequence[sql.Column], alias: str) -> str:
    """With the columns v0, v1 and so on, and one that tells a row from an outer join's NULLs."""
    values = "".join(f", {sql.identifier(c.name)} AS v{index}" for index, c in enumerate(columns))
    return f"(SELECT true AS here{values} FROM {relation}) AS {alias}"


def _digest(values: Sequence[str]) -> str:
    """A list's text tells NULL from 'NULL', and escapes what would run two values together."""
    return f"md5_number([{', '.join(f'{value}::VARCHAR' for value in values)}]::VARCHAR)"
