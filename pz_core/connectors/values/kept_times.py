"""The columns in which a history and a soft delete keep their times."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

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
        and DELETED_AT in _lacked(existing, staged)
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


def _lacked(existing: Collection[str], staged: Collection[str]) -> set[str]:
    return set(map(folded, existing)) - set(map(folded, staged))


def refuse_other_kind_of_table(
    stage: Stage,
    request: Write[WriteOptions],
    existing: Collection[str],
    has_a_key_twice: Callable[[], bool],
) -> None:
    """Raise if a history would go into a table that has none, or a merge would overwrite one."""
    strategy, names = strategy_of(request.options), set(map(folded, existing))
    if strategy.keeps_history and not names >= {VALID_FROM, VALID_TO}:
        message = f"{request.entity} is no history, since it lacks {VALID_FROM} or {VALID_TO}"
        raise ConnectorError(Code.BAD_HISTORY, message, "write the history to a new table")
    staged = [column.name for column in sql.columns_of(stage.db, stage.relation)]
    if (
        strategy.overwrites_by_key
        and _lacked(existing, staged) >= {VALID_FROM, VALID_TO}
        and names >= set(map(folded, request.options.keys))
        and has_a_key_twice()
    ):
        message = f"{request.entity} is a history, whose closed versions a merge would overwrite"
        raise ConnectorError(Code.BAD_HISTORY, message, "write `scd2`, or merge into a new table")


def compared_names(names: Sequence[str], options: WriteOptions) -> list[str]:
    """Those among the columns in which a difference changes a row, or begins a version."""
    passed_over = [*options.keys, *options.ignore_columns]
    if strategy_of(options).keeps_history:
        passed_over += [VALID_FROM, VALID_TO]
    found = {find_column(name, names) for name in passed_over}
    return [name for name in names if name not in found]


def several_open_versions(table: str) -> ConnectorError:
    message = f"a key has several rows in {table} whose {VALID_TO} is NULL"
    hint = "close all but one of each key, or check that `keys` are those of this history"
    return ConnectorError(Code.BAD_HISTORY, message, hint)


def far_ahead_of(started_at: datetime) -> datetime:
    """No run closes a version this late, unless another version begins then."""
    return started_at + timedelta(days=365)


def end_of_time(table: str, value: object) -> ConnectorError:
    """For a history that another program has kept, with a date such as 9999-12-31 for NULL."""
    message = (
        f"{table} has rows whose {VALID_TO} is '{value}', which may mean that they are current"
    )
    hint = f"if so, run UPDATE {table} SET {VALID_TO} = NULL WHERE {VALID_TO} = '{value}'"
    return ConnectorError(Code.BAD_HISTORY, message, hint)


def too_coarse(name: str, type_: str, table: str) -> ConnectorError:
    message = f"'{name}' is {type_} in {table}, which cannot tell all versions apart"
    return ConnectorError(Code.BAD_HISTORY, message, "make it a timestamp with microseconds")


def late_start_notice(count: int, options: WriteOptions) -> str:
    what = f"'{options.updated_at}'" if options.updated_at else "the start of this run"
    return f"began {counted(count, 'version')} later than {what}, so as not to overlap the last"


def outdated_notice(count: int, options: WriteOptions) -> str:
    return (
        f"passed over {counted(count, 'row')} with an older '{options.updated_at}' than its key has"
    )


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
