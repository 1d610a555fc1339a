"""What `schema_policy: follow` drops and retypes, and whether that would lose a value."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.connectors.api import Context, Stage, Write, WriteOptions, strategy_of
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.destination import fitted
from pz_core.connectors.values.nested_types import UNTYPED, extra_fields
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen


class Reshape(Frozen, kw_only=True):
    """Each name is spelt as the table spells it."""

    dropped: list[str]
    retyped: dict[str, str]
    """The type that the rows have."""
    keys: Sequence[str]

    @property
    def names(self) -> list[str]:
        return [*self.dropped, *self.retyped]

    def announce(self, context: Context, table: str) -> None:
        if self.dropped:
            context.notify(f"dropped from {table}: {', '.join(self.dropped)}")
        if self.retyped:
            changes = ", ".join(f"{name} to {type_}" for name, type_ in self.retyped.items())
            context.notify(f"retyped in {table}: {changes}")


def plan_reshape(
    stage: Stage,
    existing: Collection[str],
    defaulted: Collection[str],
    has_type: Callable[[str, sql.Column], bool],
    keys: Sequence[str],
) -> Reshape:
    """`has_type` says whether the table's column of that name has the staged one's type.

    A column that the table fills by itself stays.
    """
    staged = {folded(column.name): column for column in sql.columns_of(stage.db, stage.relation)}
    dropped = [name for name in existing if folded(name) not in staged and name not in defaulted]
    retyped = {}
    for name in existing:
        column = staged.get(folded(name))
        if column and not has_type(name, column) and _is_typed(column, stage):
            retyped[name] = column.type
    for key in keys:
        if (dropped or retyped) and folded(key) not in map(folded, existing):
            raise lacks_key(key)
    return Reshape(dropped=dropped, retyped=retyped, keys=keys)


def lacks_key(key: str) -> ConnectorError:
    message = f"the table lacks the key '{key}', so its rows cannot be matched"
    hint = "rename or add that column yourself, or write to a new table"
    return ConnectorError(Code.SCHEMA_CHANGED, message, hint)


def _is_typed(column: sql.Column, stage: Stage) -> bool:
    """A file's column is text for as long as it has no value."""
    if column.type != "VARCHAR":
        return UNTYPED not in column.type
    values = f"FROM {stage.relation} WHERE {sql.identifier(column.name)} IS NOT NULL"
    return bool(sql.fetch_value(stage.db, f"SELECT EXISTS ({values})"))


def staying_rows(held: str, stage: Stage, request: Write[WriteOptions]) -> str:
    """A subquery of the table's rows that the write neither replaces nor removes.

    `held` has those rows, with at least the keys and the window's column.
    """
    strategy = strategy_of(request.options)
    if strategy.keeps_history or strategy.duplicates_on_repeat:
        return f"(FROM {held})"

    conditions = ["true"]
    if strategy.removes_other_rows or request.on_delete == "delete":
        window = request.window
        within = window.condition(sql.identifier(window.column), sql.literal) if window else "true"
        conditions.append(f"{within} IS NOT TRUE")
    if strategy.overwrites_by_key:
        # As texts, since the key's own type may be what changes.
        keys = map(sql.identifier, request.options.keys)
        same_key = " AND ".join(f"_t.{key}::VARCHAR = _s.{key}::VARCHAR" for key in keys)
        conditions.append(f"NOT EXISTS (FROM {stage.relation} AS _s WHERE {same_key})")
    return f"(FROM {held} AS _t WHERE {' AND '.join(conditions)})"


def reshaped(rows: str, reshape: Reshape, stage: Stage, table: str) -> str:
    """A subquery of some of the table's rows in its new shape. Raises if a value would be lost."""
    types = dict(sql.columns_of(stage.db, rows))
    for name in reshape.dropped:
        _refuse_values(rows, f"{sql.identifier(name)} IS NULL", name, stage, table)
    for name, type_ in reshape.retyped.items():
        old, new = duckdb.sqltype(types[name]), duckdb.sqltype(type_)
        for extra in extra_fields(sql.identifier(name), old, new):
            _refuse_values(rows, extra.is_null, name + extra.path, stage, table)
    kept = [name for name in types if name not in reshape.dropped]
    if not kept:
        return rows
    remaining = f"(SELECT {', '.join(map(sql.identifier, kept))} FROM {rows})"
    converted = retyped(remaining, reshape.retyped, stage, table)
    if set(map(folded, reshape.keys)) & set(map(folded, reshape.retyped)):
        keys = f"SELECT count(DISTINCT row({', '.join(map(sql.identifier, reshape.keys))})) FROM"
        if sql.fetch_value(stage.db, f"SELECT ({keys} {converted}) < ({keys} {remaining})"):
            raise cannot_retype("two keys would become one", table)
    return converted


def retyped(rows: str, types: Mapping[str, str], stage: Stage, table: str) -> str:
    """A subquery of the rows, with these of their columns in new types."""
    targets = [(name, types.get(name)) for name, _ in sql.columns_of(stage.db, rows)]
    try:
        return fitted(replace(stage, relation=rows, warnings=[]), targets, table)
    except ConnectorError as error:
        raise cannot_retype(error.problems[0].message, table) from None


def cannot_retype(reason: str, table: str) -> ConnectorError:
    message = f"{table} cannot follow the rows and keep the values that it has: {reason}"
    hint = "cast the column to its old type in SQL, or change those rows in the table"
    return ConnectorError(Code.SCHEMA_CHANGED, message, hint)


def _refuse_values(rows: str, is_null: str, name: str, stage: Stage, table: str) -> None:
    if sql.fetch_value(stage.db, f"SELECT EXISTS (FROM {rows} WHERE NOT ({is_null}))"):
        message = f"dropping '{name}' would lose its values in the rows of {table} that stay"
        hint = "select it again, as NULL if need be, or drop it from the table yourself"
        raise ConnectorError(Code.SCHEMA_CHANGED, message, hint)
