"""Gives a table the columns of the rows, for `schema_policy: follow`.

The rows that stay are written again in their new shape, in the same commit as the new ones.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.connectors.api import RowChanges, Stage, Write, WriteOptions, strategy_of
from pz_core.connectors.files.writers.exactness import Rules, exact_select
from pz_core.connectors.lakehouse.changes import find_changes
from pz_core.connectors.lakehouse.operations import after_changes
from pz_core.connectors.lakehouse.rows import FittedRows, count, listed
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.nested_types import with_fields_of
from pz_core.connectors.values.reshape import Reshape, plan_reshape, reshaped, retyped, staying_rows
from pz_core.errors import Code, ConnectorError

_OLD = "__pz_old"
_KEPT = "__pz_kept"


def reshape_of(
    existing: Mapping[str, str],
    generated: Collection[str],
    rules: Rules,
    keys: Sequence[str],
    stage: Stage,
) -> Reshape:
    """`existing` are the table's DuckDB types, and `rules` say which a staged column would get."""
    with exact_select(stage, rules) as query:
        as_written = dict(sql.columns_of(stage.db, f"({query})"))

    def has_type(name: str, staged: sql.Column) -> bool:
        old, new = duckdb.sqltype(existing[name]), duckdb.sqltype(as_written[staged.name])
        only_gains_fields = "MAP" not in str(old) and with_fields_of(old, new) == new
        return old == new or only_gains_fields

    reshape = plan_reshape(stage, list(existing), generated, has_type, keys)
    by_folded = {folded(name): type_ for name, type_ in as_written.items()}
    return replace(reshape, retyped={name: by_folded[folded(name)] for name in reshape.retyped})


def types_after(reshape: Reshape, old_types: Mapping[str, str]) -> dict[str, str]:
    kept = {name: type_ for name, type_ in old_types.items() if name not in reshape.dropped}
    return kept | reshape.retyped


def would_lose(what: str, entity: str) -> ConnectorError:
    message = f"giving {entity} the columns of the rows would lose {what}"
    hint = "keep the table's columns and types in the query, or write to a new table"
    return ConnectorError(Code.SCHEMA_CHANGED, message, hint)


def all_rows_afterwards(
    old_types: Mapping[str, str],
    copy_rows_to: Callable[[str], None],
    reshape: Reshape,
    rows: FittedRows,
    request: Write[WriteOptions],
    stage: Stage,
) -> tuple[str, RowChanges | None]:
    """A subquery of what the table is to hold. Raises if a value that stays would be lost.

    `rows` are fitted to the table's new types, and `copy_rows_to` adds its old rows to a relation.
    """
    strategy = strategy_of(request.options)
    definitions = ", ".join(f"{sql.identifier(name)} {type_}" for name, type_ in old_types.items())
    stage.db.execute(f"CREATE OR REPLACE TEMP TABLE {_OLD} ({definitions})")
    if request.window or not strategy.removes_other_rows:
        copy_rows_to(_OLD)
    kept = reshaped(staying_rows(_OLD, stage, request), reshape, stage, request.entity)
    if not strategy.overwrites_by_key:
        return f"(FROM {kept} UNION ALL BY NAME FROM {rows.subquery})", None

    stage.db.execute(f"CREATE OR REPLACE TEMP TABLE {_KEPT} AS FROM {rows.subquery} LIMIT 0")
    stage.db.execute(
        f"INSERT INTO {_KEPT} BY NAME FROM {_comparable(reshape, rows, stage) or kept}"
    )
    changes = find_changes(_KEPT, rows, request, stage)
    afterwards = after_changes(_KEPT, changes, rows, request)
    total = count(afterwards, stage) if request.is_whole else None
    return afterwards, replace(changes.counts, total=total)


def _comparable(reshape: Reshape, rows: FittedRows, stage: Stage) -> str | None:
    """Also the rows that go, so that they are counted rightly. None if they do not fit."""
    names = [name for name, _ in sql.columns_of(stage.db, _OLD) if name in rows.names]
    try:
        return retyped(f"(SELECT {listed(names)} FROM {_OLD})", reshape.retyped, stage, table="")
    except ConnectorError:
        return None
