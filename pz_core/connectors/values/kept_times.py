"""The columns in which a history and a soft delete keep their times."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import Stage, Write, WriteOptions, strategy_of
from pz_core.connectors.values.columns import find_column, folded
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError, counted

VALID_FROM = "valid_from"
VALID_TO = "valid_to"
DELETED_AT = "_pz_deleted_at"


def with_kept_times(stage: Stage, request: Write[WriteOptions], existing: Collection[str]) -> Stage:
    """A stage whose rows also have the columns that the write adds, if it adds any.

    `existing` names the table's columns.
    """
    options = request.options
    staged = [column.name for column in sql.columns_of(stage.db, stage.relation)]
    # A key that returns must lose a mark from when deletes were soft.
    has_old_marks = (
        strategy_of(options).overwrites_by_key
        and DELETED_AT in lacked(existing, staged)
        and options.schema_policy != "follow"
    )
    if strategy_of(options).keeps_history:
        for name in options.ignore_columns:
            find_column(name, staged)
        added = {VALID_FROM: _start_of_version(stage, request), VALID_TO: "NULL"}
    elif request.on_delete == "soft" or has_old_marks:
        added = {DELETED_AT: "NULL"}
    else:
        return stage
    for name in staged:
        if folded(name) in added:
            message = f"the rows have a column '{name}', in which this sink keeps a time"
            raise ConnectorError(Code.NAME_CLASH, message, "rename it with AS, or leave it out")
    values = ", ".join(f"{value}::TIMESTAMPTZ AS {name}" for name, value in added.items())
    return replace(stage, relation=f"(SELECT *, {values} FROM {stage.relation})")


def lacked(existing: Collection[str], staged: Collection[str]) -> set[str]:
    """The folded names of the table's columns that the rows do not have."""
    return set(map(folded, existing)) - set(map(folded, staged))


def compared_names(names: Sequence[str], options: WriteOptions) -> list[str]:
    """Those among the columns in which a difference changes a row, or begins a version."""
    passed_over = [*options.keys, *options.ignore_columns]
    if strategy_of(options).keeps_history:
        passed_over += [VALID_FROM, VALID_TO]
    found = {find_column(name, names) for name in passed_over}
    return [name for name in names if name not in found]


def _start_of_version(stage: Stage, request: Write[WriteOptions]) -> str:
    if request.options.updated_at is None:
        return sql.literal(request.started_at)
    types = dict(sql.columns_of(stage.db, stage.relation))
    name = find_column(request.options.updated_at, list(types))
    column = sql.identifier(name)
    has_rows = sql.fetch_value(stage.db, f"SELECT EXISTS (FROM {stage.relation})")
    if not has_rows:
        return "NULL"
    if not is_moment(types[name]):
        message = f"updated_at names '{name}', which is {types[name]} and no date or timestamp"
        raise ConnectorError(Code.BAD_HISTORY, message, "cast it in SQL")
    timeless = f"SELECT count(*) FROM {stage.relation} WHERE isfinite({column}) IS NOT TRUE"
    if count := sql.fetch_value(stage.db, timeless):
        message = (
            f"'{name}' is NULL or infinite in {counted(count, 'row')}, so no version can begin"
        )
        raise ConnectorError(Code.BAD_HISTORY, message, "give it a time, as with coalesce()")
    return column
